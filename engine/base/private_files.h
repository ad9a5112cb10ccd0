#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <span>

// Files that only their owner can read, and that nobody would miss after a power cut: nothing here
// flushes to the disk.
namespace ternd {

// Does nothing to a folder that exists. Its parent must exist. Throws an Error.
void create_owner_only_folder(const std::filesystem::path& folder);

// Replaces the file with the parts, one after another. Throws an Error, and then leaves no file.
void write_owner_only_file(const std::filesystem::path& path,
                           std::initializer_list<std::span<const std::byte>> parts);

// Fills the parts from the file. Gives false if it cannot be read, or has any other length.
bool read_exact_file(const std::filesystem::path& path,
                     std::initializer_list<std::span<std::byte>> parts);

}  // namespace ternd
