#pragma once

#include <filesystem>
#include <optional>

#include "server/config/config.h"

namespace ternd {

// The GGUF that the settings name. An hf: model that is not in the cache is downloaded first.
// Throws an Error if they name none.
std::filesystem::path fetch_model(const Config& config);

// Likewise the draft file, if they name one.
std::optional<std::filesystem::path> fetch_draft(const Config& config);

}  // namespace ternd
