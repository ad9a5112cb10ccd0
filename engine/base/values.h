#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ternd {

// Readers for values as people type them. Each throws an Error that quotes the text and says what
// was expected; the caller adds where the text came from.

int64_t parse_integer(std::string_view text, int64_t min, int64_t max);
int parse_int(std::string_view text, int min, int max);
double parse_real(std::string_view text, double min, double max);
bool parse_boolean(std::string_view text);

// Bytes, from "8GiB", "8 GB" or "1.5g". A unit is required: a bare 8192 could mean bytes or MiB.
int64_t parse_size(std::string_view text);

// Such as "1.7 GiB".
std::string format_size(int64_t bytes);

// The candidate that `name` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest_name(std::string_view name,
                                        std::span<const std::string> candidates);

std::string_view trim(std::string_view text);

// The parts between separators, trimmed, less those that are empty.
std::vector<std::string_view> split_list(std::string_view text, char separator);

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view without_byte_order_mark(std::string_view text);

std::string lower_case(std::string_view text);

// `text` with control characters replaced, so that a message that quotes it stays on one line.
std::string printable(std::string_view text);

// Gives nothing for a variable that is unset or empty.
std::optional<std::string> environment_variable(const std::string& name);

}  // namespace ternd
