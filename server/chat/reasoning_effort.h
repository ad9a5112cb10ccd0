#pragma once

#include <optional>
#include <string_view>

namespace ternd {

enum class ReasoningEffort { kNone, kMinimal, kLow, kMedium, kHigh, kExtraHigh, kMax };

// In the order of the enumeration.
inline constexpr std::string_view kEffortNames[] = {"none", "minimal", "low", "medium",
                                                    "high", "xhigh",   "max"};

constexpr std::optional<ReasoningEffort> find_effort(std::string_view name) {
  for (size_t i = 0; i < std::size(kEffortNames); ++i) {
    if (kEffortNames[i] == name) return static_cast<ReasoningEffort>(i);
  }
  return std::nullopt;
}

}  // namespace ternd
