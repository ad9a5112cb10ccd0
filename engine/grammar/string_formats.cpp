#include "engine/grammar/string_formats.h"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace ternd::grammar {
namespace {

constexpr std::string_view kDateForm =
    R"([1-9]\d{3}-((0[13578]|1[02])-31|(0[13-9]|1[0-2])-(29|30)|(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])))"
    R"(|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29)";
constexpr std::string_view kTimeForm =
    R"(([01]\d|2[0-3])(:[0-5]\d){2}(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
constexpr std::string_view kIpv4Form =
    R"((([1-9]?\d|1\d\d|2[0-4]\d|25[0-5])\.){3}([1-9]?\d|1\d\d|2[0-4]\d|25[0-5]))";

// RFC 3339, appendix A.
std::string duration_form() {
  return fmt::format("P({0}W|({0}D|{0}M({0}D)?|{0}Y({0}M({0}D)?)?)({1})?|{1})", R"(\d{1,6})",
                     fmt::format("T({0}S|{0}M({0}S)?|{0}H({0}M({0}S)?)?)", R"(\d{1,6})"));
}

// A :: stands for at least one of the eight groups, and an IPv4 address for the last two.
std::string ipv6_form() {
  constexpr std::string_view kGroup = "[0-9a-fA-F]{1,4}";
  std::string form = fmt::format("({0}:){{6}}({0}:{0}|{1})", kGroup, kIpv4Form);
  for (int before = 0; before <= 7; ++before) {
    form += before == 0 ? "|::" : fmt::format("|({}:){{{}}}:", kGroup, before);
    if (before == 7) continue;
    form += fmt::format("(({0}:){{0,{1}}}{0}", kGroup, 6 - before);
    if (before <= 5) form += fmt::format("|({}:){{0,{}}}{}", kGroup, 5 - before, kIpv4Form);
    form += ")?";
  }
  return form;
}

// RFC 3986, section 3.
std::string uri_form() {
  const auto one_of = [](std::string_view more) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[0-9a-fA-F]{{2}}))", more);
  };
  const std::string authority =
      fmt::format(R"(({}*@)?({}+|\[({})\])(:\d{{1,5}})?)", one_of(":"), one_of(""), ipv6_form());
  return fmt::format(R"([a-zA-Z][a-zA-Z0-9+.-]*:(//({0})?(/{1}*)?|(?!//){1}+)(\?{2}*)?(#{2}*)?)",
                     authority, one_of(":@/"), one_of(":@/?"));
}

struct FormatSource {
  std::string regex;
  int32_t max_length = Bounds::kNone;
};

std::optional<FormatSource> format_source(std::string_view name) {
  if (name == "date") return FormatSource{std::string(kDateForm)};
  if (name == "time") return FormatSource{std::string(kTimeForm)};
  if (name == "date-time") return FormatSource{fmt::format("({})T{}", kDateForm, kTimeForm)};
  if (name == "duration") return FormatSource{duration_form()};
  if (name == "uuid") return FormatSource{"[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}"};
  if (name == "ipv4") return FormatSource{std::string(kIpv4Form)};
  if (name == "ipv6") return FormatSource{ipv6_form()};
  if (name == "uri") return FormatSource{uri_form(), 2048};
  if (name == "hostname") {
    return FormatSource{
        fmt::format(R"({0}(\.{0})*)", "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"), 253};
  }
  if (name == "email") {
    return FormatSource{fmt::format(R"((?=.{{1,64}}@){0}([._+-]{0})*@{1}(\.{1})+)", "[a-zA-Z0-9]+",
                                    R"((?![^.]{64})[a-z0-9]+(-[a-z0-9]+)*)"),
                        254};
  }
  return std::nullopt;
}

}  // namespace

const Pattern* find_string_format(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, Pattern, std::less<>> known;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(name); found != known.end()) return &found->second;
  const std::optional<FormatSource> source = format_source(name);
  if (!source) return nullptr;
  WorkBudget budget;
  const Pattern pattern = Pattern::of_regex(source->regex, RegexUse::kWholeText, budget);
  return &known.emplace(name, pattern.with_length({0, source->max_length}, budget)).first->second;
}

}  // namespace ternd::grammar
