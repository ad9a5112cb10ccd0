#pragma once

#include <filesystem>
#include <string_view>

#include "engine/base/descriptor.h"

// What the ledger needs of the file system. Failures throw an Error.
namespace ternd {

// A folder that it creates is closed to other users, since the ledger names people and tells when
// they work.
void create_private_folder(const std::filesystem::path& folder);

// Waits until no other ternd is opening or replacing the ledger there, and keeps them waiting while
// the result lives.
Descriptor lock_folder(const std::filesystem::path& folder);

// What may not be looked at counts as present, so that using it reports the reason.
bool is_absent(const std::filesystem::path& path);

// Whether the path still leads to the file.
bool is_file_at(const Descriptor& file, const std::filesystem::path& path);

// False once it is deleted.
bool has_name(const Descriptor& file);

std::filesystem::path with_suffix(std::filesystem::path path, std::string_view suffix);

// A free name beside the ledger, such as usage.damaged-1.db.
std::filesystem::path name_beside(const std::filesystem::path& ledger, std::string_view label);

}  // namespace ternd
