#include "server/config/flag_names.h"

#include <algorithm>
#include <utility>

#include "server/config/settings.h"

namespace ternd {

std::string with_flags(const UserMessage& message) {
  // Flags that are better known by their short form, and flags that only one command has.
  static constexpr std::pair<SettingName, std::string_view> kPreferred[] = {
      {setting::kModel, "-m"},
      {setting::kContext, "-c"},
      {setting::kSlots, "-np"},
      {setting::kGpuLayers, "-ngl"},
      {setting::kDraftModel, "-md"},
      {setting::kBenchDepth, "-d"},
      {setting::kPerplexityChunks, "--chunks"},
      {setting::kPerplexityBaseline, "--baseline"}};
  return message.text([](SettingName name) {
    for (const auto& [preferred, flag] : kPreferred) {
      if (preferred == name) return std::string(flag);
    }
    const auto row = std::ranges::find(settings(), name.key, &Setting::key);
    return row != settings().end() ? row->long_flag() : std::string(name.key);
  });
}

}  // namespace ternd
