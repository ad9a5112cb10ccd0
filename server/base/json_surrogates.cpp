#include "server/base/json_surrogates.h"

#include <charconv>

namespace ternd {
namespace {

constexpr size_t kEscapeBytes = 6;
constexpr unsigned kHighHalf = 0xD800;
constexpr unsigned kLowHalf = 0xDC00;

// For the escape of a surrogate at the start of `text`, one of those two.
unsigned half_at(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= kEscapeBytes && text.starts_with("\\u")) {
    std::from_chars(text.data() + 2, text.data() + kEscapeBytes, unit, 16);
  }
  return unit & 0xFC00;
}

}  // namespace

std::string replace_lone_surrogates(std::string_view json) {
  std::string mended(json);
  for (size_t at = json.find('\\'); at != std::string_view::npos; at = json.find('\\', at + 2)) {
    const unsigned half = half_at(json.substr(at));
    if (half == kHighHalf && half_at(json.substr(at + kEscapeBytes)) == kLowHalf) {
      at += kEscapeBytes;
    } else if (half == kHighHalf || half == kLowHalf) {
      mended.replace(at, kEscapeBytes, "\\ufffd");
    }
  }
  return mended;
}

}  // namespace ternd
