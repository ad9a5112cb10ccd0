#include "server/config/sites.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/values.h"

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

std::string parse_allowed_host(std::string_view text) {
  std::string name = lower_case(text);
  if (name.starts_with('.')) name.insert(0, "*");
  const size_t start = name == "*" || name.starts_with("*.") ? 1 : 0;
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.", start) !=
      std::string::npos) {
    fail(
        "expected names with no scheme or port, such as llm.example.com or *.example.com, not '{}'",
        printable(text));
  }
  if (name.ends_with('.')) name.pop_back();
  return name;
}

std::vector<std::string> parse_sites(std::string_view list,
                                     std::string (*parse)(std::string_view)) {
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  constexpr std::string_view kSeparators = ", \"";
  std::vector<std::string> sites;
  for (size_t begin = list.find_first_not_of(kSeparators); begin < list.size();) {
    const size_t end = std::min(list.find_first_of(kSeparators, begin), list.size());
    sites.push_back(parse(list.substr(begin, end - begin)));
    begin = list.find_first_not_of(kSeparators, end);
  }
  return sites;
}

}  // namespace

std::vector<std::string> parse_cors_origins(const std::string& text) {
  return parse_sites(text, parse_origin);
}

std::vector<std::string> parse_allowed_hosts(const std::string& text) {
  return parse_sites(text, parse_allowed_host);
}

}  // namespace ternd
