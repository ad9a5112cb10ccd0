#pragma once

// The parts of the table of settings, and the readers of values that they share. Each reader throws
// an Error that says what it expected.

#include <boost/json/object.hpp>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/config/settings.h"

namespace ternd {

// The parts of the table are compiled together, and clang refuses a second using-enum in one scope.
namespace sections {
using enum Section;
}  // namespace sections

using Text = const std::string&;

inline constexpr int kMaxTokens = 1 << 30;
inline constexpr int kMaxJsonDepth = 512;  // much of what reads JSON is recursive
inline constexpr double kMaxSeconds = 86400;
inline constexpr int kAllLayers = 1 << 20;  // people write 99, 999 or more to mean all

std::span<const Setting> metadata_settings();  // those that override a GGUF file's keys
std::span<const Setting> cluster_settings();
std::span<const Setting> disk_settings();
std::span<const Setting> picture_settings();
std::span<const Setting> sampling_settings();
std::span<const Setting> llama_settings();  // llama-server's ways to give the others

// Gives the index of `text` among `words`.
size_t parse_word(Text text, std::initializer_list<std::string_view> words);

// Takes any text that is not empty.
std::string parse_name(Text text);

boost::json::object parse_json_object(Text text);

// Reads the value of a ValueKind::kList.
std::vector<std::string> parse_items(Text text);

// For a flag such as --no-tune: sets `key` to false, if `text` is true.
void switch_off(Config& config, std::string_view key, Text text);

}  // namespace ternd
