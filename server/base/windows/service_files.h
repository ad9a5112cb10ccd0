#pragma once

#include <filesystem>

// The service's files. Each function throws an Error if it fails.
namespace ternd::win32 {

std::filesystem::path installed_program();

// Copies this program and its libraries to `installed_program`, unless it is that one.
void install_program();

// Makes what is missing of the folders under %ProgramData%, and of the settings file.
void make_service_folders();

}  // namespace ternd::win32
