#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "server/config/config.h"
#include "server/config/settings.h"

namespace ternd {

// The keys that only an entry of `models` has, such as model.aliases.
std::span<const Setting> offer_settings();

// Whether an entry of `models` may set this key, as opposed to one that holds for the process.
bool is_model_key(std::string_view key);

// Finishes the settings of one model. Throws an Error for those that contradict each other.
void settle_model(Config& config);

// Fills `config.models` from the assignment of `models`, with `config` under each entry and `over`
// above it. Throws an Error that gives the line.
void settle_models(Config& config, const Assignment& list, const std::vector<Assignment>& over);

}  // namespace ternd
