#include "engine/base/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "engine/base/error.h"

namespace ternd {
namespace {

// Reads the number at the start of `text`, and leaves the rest in it.
template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text = trim(text.substr(end - text.data()));
  return number;
}

template <typename Number>
Number parse_number(std::string_view text, Number min, Number max, std::string_view kind) {
  std::string_view rest = text;
  const auto number = take_number<Number>(rest);
  if (number && rest.empty() && *number >= min && *number <= max) return *number;
  fail("expected {} from {} to {}, not '{}'", kind, min, max, printable(text));
}

// "kb" is 1000 bytes; "k" and "kib" are 1024, as in systemd and Docker.
std::optional<double> unit_bytes(const std::string& unit) {
  if (unit == "b") return 1;
  const size_t prefix = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
  if (prefix == std::string::npos) return std::nullopt;
  const std::string suffix = unit.substr(1);
  if (suffix == "b") return std::pow(1000.0, prefix + 1);
  if (suffix.empty() || suffix == "i" || suffix == "ib") return std::pow(1024.0, prefix + 1);
  return std::nullopt;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter != b[j]);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

int64_t parse_integer(std::string_view text, int64_t min, int64_t max) {
  return parse_number(text, min, max, "a whole number");
}

int parse_int(std::string_view text, int min, int max) {
  return static_cast<int>(parse_integer(text, min, max));
}

double parse_real(std::string_view text, double min, double max) {
  return parse_number(text, min, max, "a number");
}

bool parse_boolean(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  fail("expected true or false, not '{}'", printable(text));
}

int64_t parse_size(std::string_view text) {
  constexpr double kMaxBytes = 0x1p60;
  std::string_view unit = text;
  const auto count = take_number<double>(unit);
  if (count == 0.0 && unit.empty()) return 0;
  const auto scale = unit_bytes(lower_case(unit));
  if (count && scale && *count >= 0 && *count * *scale <= kMaxBytes) {
    return std::llround(*count * *scale);
  }
  fail("expected a size with a unit, such as 512MiB or 8GB, not '{}'", printable(text));
}

std::string format_size(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::string_view kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  double count = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; count >= 1024 && unit + 1 < std::size(kUnits); ++unit) count /= 1024;
  return fmt::format("{:.1f} {}", count, kUnits[unit]);
}

std::optional<std::string> nearest_name(std::string_view name,
                                        std::span<const std::string> candidates) {
  const std::string lower_name = lower_case(name);
  std::optional<std::string> nearest;
  const size_t dashes = std::min(name.find_first_not_of('-'), name.size());
  size_t best = (name.size() - dashes) / 3 + 2;
  if (name.size() < 4) best = 1;  // any two short names are close
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(lower_name, lower_case(candidate));
    if (distance < best) {
      best = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> split_list(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    const std::string_view part = trim(text.substr(begin, end - begin));
    if (!part.empty()) parts.push_back(part);
    begin = end + 1;
  }
  return parts;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return result;
}

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace ternd
