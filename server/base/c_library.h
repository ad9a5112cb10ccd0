#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// What the systems' C libraries each do in a way of their own.
namespace ternd {

// As string_view::find, but in linear time on every input. `part` is not empty.
size_t find_in_linear_time(std::string_view text, std::string_view part);

// As glibc's strftime, for `seconds` since 1970. Gives the length, or 0 if `buffer` is too short.
size_t format_local_time(std::span<char> buffer, std::string_view pattern, int64_t seconds);

// Turns text in Windows' "ANSI" code page into UTF-8. Linux has no such encoding, and leaves it.
std::string from_legacy_encoding(std::string_view text);

}  // namespace ternd
