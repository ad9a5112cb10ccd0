#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/values.h"
#include "kernels/check.h"
#include "server/config/config.h"
#include "server/config/settings.h"

namespace ternd {

void Assignment::reject(const Error& error) const {
  const auto* inner = dynamic_cast<const PartError*>(&error);
  const std::string part = inner != nullptr ? inner->part : "";
  const auto found = part_origins.find(part);
  const std::string name = printable(key + part);
  fail("{}: {}{}", found != part_origins.end() ? found->second : origin,
       name.empty() ? "" : name + ": ", error.what());
}

// The origin is left for `apply_layer` to fill in.
void assign(Config& config, std::string_view key, const std::string& value) {
  const Setting* setting = find_setting(key);
  TERND_CHECK(setting != nullptr);
  setting->apply(config, value);
  config.choices[std::string(key)] = {value, ""};
}

void add_use(std::vector<Assignment>& layer, const Setting& setting, const std::string& value,
             const std::string& origin) {
  if (setting.kind != ValueKind::kList) return layer.push_back({&setting, value, origin});
  const std::string item = json_text(boost::json::value(boost::json::string(value)));
  const auto list = std::ranges::find(layer, &setting, &Assignment::setting);
  if (list == layer.end()) return layer.push_back({&setting, '[' + item + ']', origin});
  list->value.insert(list->value.size() - 1, ',' + item);
}

void apply_layer(Config& config, std::vector<Assignment> layer) {
  std::ranges::stable_sort(layer, {}, &Assignment::setting);
  for (const Assignment& given : layer) {
    const Setting& setting = *given.setting;
    try {
      setting.apply(config, given.value);
    } catch (const Error& error) {
      given.reject(error);
    }
    if (!setting.key.empty()) config.choices[std::string(setting.key)] = {given.value, ""};
    for (auto& [key, choice] : config.choices) {
      if (choice.origin.empty()) choice.origin = given.origin;
    }
  }
}

}  // namespace ternd
