#pragma once

#include <optional>
#include <span>
#include <string>

namespace ternd {

// Reads llama-server's --override-tensor, whose items are PATTERN=CPU, joined by commas. Gives the
// number of leading layers whose experts the patterns match, or nothing if they match every
// layer's. Throws an Error if they match anything else, since only experts can be placed apart.
std::optional<int> cpu_expert_layers(std::span<const std::string> overrides);

}  // namespace ternd
