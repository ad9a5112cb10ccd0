#include "server/config/cors_origins.h"

#include <algorithm>

#include "engine/error.h"
#include "server/config/values.h"

namespace ternd {
namespace {

std::string parse_origin(std::string_view text) {
  if (text == "*") return "*";
  std::string origin = lower_case(text);
  if (origin.ends_with('/')) origin.pop_back();
  const size_t scheme_end = origin.find("://");
  if (scheme_end == 0 || scheme_end == std::string::npos ||
      origin.find_first_of("/*?#@", scheme_end + 3) != std::string::npos) {
    fail("expected origins such as https://chat.example.com, or *, not '{}'", printable(text));
  }
  if (origin.starts_with("http:") && origin.ends_with(":80")) origin.erase(origin.rfind(':'));
  if (origin.starts_with("https:") && origin.ends_with(":443")) origin.erase(origin.rfind(':'));
  return origin;
}

}  // namespace

std::vector<std::string> parse_cors_origins(const std::string& text) {
  std::string_view list = text;
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  constexpr std::string_view kSeparators = ", \"";
  std::vector<std::string> origins;
  for (size_t begin = list.find_first_not_of(kSeparators); begin < list.size();) {
    const size_t end = std::min(list.find_first_of(kSeparators, begin), list.size());
    origins.push_back(parse_origin(list.substr(begin, end - begin)));
    begin = list.find_first_not_of(kSeparators, end);
  }
  return origins;
}

}  // namespace ternd
