#pragma once

#include <string>
#include <vector>

#include "server/config/config.h"

namespace ternd {

// One line for each change to the tenants, the models and their settings. A key is named by its id,
// and a structured value, which may hold a secret, is never quoted.
std::vector<std::string> describe_changes(const Config& before, const Config& after);

// The keys that differ, and that hold for the whole process.
std::vector<std::string> keys_that_need_restart(const Config& running, const Config& fresh);

// Whether a model that was loaded for one can go on serving for the other. Their offers may differ.
// The model's files are not looked at.
bool is_same_model(const Config& a, const Config& b);

}  // namespace ternd
