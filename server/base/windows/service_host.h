#pragma once

#include <filesystem>
#include <optional>
#include <string>

// What the Windows files that make up the service share.
namespace ternd::win32 {

inline constexpr const wchar_t* kServiceName = L"ternd";

// These two stand for SIGTERM and SIGHUP. Any thread may call them.
void signal_stop();
void signal_reload();

// Tells Windows, if this is the service, that it has stopped. Without that, any end is a crash.
void report_stopped(int status);

std::filesystem::path service_log_path();

// From now on `log_stream` leads to the service's log, which a thread rotates. Throws an Error.
void start_service_log();

// As `request_reload`, for the server whose default state folder this is. Gives nothing if none
// listens.
std::optional<std::string> request_reload_of(const std::filesystem::path& state_folder);

}  // namespace ternd::win32
