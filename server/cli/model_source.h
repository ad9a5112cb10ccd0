#pragma once

#include <filesystem>
#include <optional>

#include "server/config/config.h"
#include "server/hub/hub_name.h"

namespace ternd {

// The GGUF that the settings name. An hf: model that is not in the cache is downloaded first.
// Throws an Error if they name none.
std::filesystem::path fetch_model(const Config& config);

// The draft file that the settings name, downloaded if need be. If they name none, it is the MTP
// head that came with an hf: model, provided that it is wanted and suits the model.
std::optional<std::filesystem::path> fetch_draft(const Config& config);

// These two give the same files but download nothing, so they give nothing for a file that is not
// in the cache.
std::optional<std::filesystem::path> find_model(const Config& config);
std::optional<std::filesystem::path> find_draft(const Config& config);

// For `ternd pull`, which also takes a repository that has only MTP heads.
std::filesystem::path fetch_model_or_head(const HubName& name, const Config& config);

}  // namespace ternd
