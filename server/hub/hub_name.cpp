#include "server/hub/hub_name.h"

#include <algorithm>
#include <cctype>

#include "engine/base/error.h"
#include "engine/base/values.h"

namespace ternd {
namespace {

constexpr std::string_view kPrefix = "hf:";

bool is_valid_part(std::string_view part) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return !part.empty() && part[0] != '.' && std::ranges::all_of(part, is_allowed);
}

}  // namespace

bool is_hub_name(std::string_view text) { return text.starts_with(kPrefix); }

HubName parse_hub_name(std::string_view text) {
  const std::string rest(text.substr(is_hub_name(text) ? kPrefix.size() : 0));
  const size_t colon = rest.find(':');
  const std::string repository = rest.substr(0, colon);
  const size_t slash = repository.find('/');
  const bool has_quant = colon != std::string::npos;
  HubName name{.owner = repository.substr(0, slash),
               .repo = slash == std::string::npos ? "" : repository.substr(slash + 1),
               .quant = has_quant ? rest.substr(colon + 1) : ""};
  if (!is_valid_part(name.owner) || !is_valid_part(name.repo) ||
      (has_quant && !is_valid_part(name.quant))) {
    fail("expected OWNER/REPO or OWNER/REPO:QUANT, not '{}'", printable(text));
  }
  return name;
}

std::string to_string(const HubName& name) {
  return fmt::format("{}{}{}{}", kPrefix, name.repository(), name.quant.empty() ? "" : ":",
                     name.quant);
}

}  // namespace ternd
