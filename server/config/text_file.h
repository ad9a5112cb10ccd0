#pragma once

#include <filesystem>
#include <string>

namespace ternd {

// The whole of a small file or pipe. Throws an Error that names it and the cause.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace ternd
