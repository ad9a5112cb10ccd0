#pragma once

// server/base holds what every other folder of the server may use: the log, ApiError, limits,
// signals and the service manager. The server's system calls are all in its subfolders, one for
// each system, and most are declared in this file and process.h.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "engine/base/file_lock.h"

// Unless a function says otherwise, a failure throws an Error that names the file and the cause.
namespace ternd {

// Reads the whole of a small file or pipe. What Notepad or PowerShell saved in another encoding
// becomes UTF-8.
std::string read_text_file(const std::filesystem::path& path);

std::string read_whole_file(const std::filesystem::path& path, int64_t max_bytes);

// A file that may not be looked at counts as present, so that using it reports the reason.
bool is_absent(const std::filesystem::path& path);

// Gives 0 for a file that does not exist.
int64_t size_or_zero(const std::filesystem::path& path);

void check_writable(const std::filesystem::path& path);

// If it has to create the folder, it closes it to other users.
void create_private_folder(const std::filesystem::path& folder);

// Writes `secret` into a file that only its owner can read, unless the file has content already.
void write_secret_once(const std::filesystem::path& path, std::string_view secret);

// A Windows user has no umask, so there it closes the file to other users. On Linux it does
// nothing.
void protect_new_database(const std::filesystem::path& path);

void copy_owner_and_mode(const std::filesystem::path& from, const std::filesystem::path& to);

// These locks exclude other processes, and last until the descriptor is closed.
void lock_file(const Descriptor& file, const std::filesystem::path& path);
[[nodiscard]] Descriptor lock_folder(const std::filesystem::path& folder);
bool is_locked(const std::filesystem::path& path);

// These give false and set errno if they fail.
bool restrict_to_owner(const std::filesystem::path& path);
bool reserve_disk(const Descriptor& file, size_t offset, size_t bytes);
bool write_at(const Descriptor& file, size_t offset, std::string_view bytes);
bool truncate_file(const Descriptor& file, size_t bytes);

// Gives a descriptor that only serves to recognise the file after a rename. Closing it releases
// none of the process's locks on that file.
Descriptor identify_file(const std::filesystem::path& path);
bool is_deleted(const Descriptor& file);

}  // namespace ternd
