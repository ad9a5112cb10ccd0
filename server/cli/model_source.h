#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>

#include "engine/gguf/file.h"
#include "server/config/config.h"
#include "server/hub/hub_name.h"

namespace ternd {

// The GGUF that the settings name. An hf: model that is not in the cache is downloaded first.
// Throws an Error if they name none.
std::filesystem::path fetch_model(const Config& config);

// Fetches that file and opens it, with the settings' overrides of its keys. A device that cannot be
// used fails before the download.
gguf::File open_model_file(const Config& config);

// As open_model_file, but throws an Error that names `command` unless the model generates text.
gguf::File open_generator(const Config& config, std::string_view command);

// The draft file that the settings name, downloaded if need be. If they name none, it is the MTP
// head that came with an hf: model, provided that it is wanted and suits the model.
std::optional<std::filesystem::path> fetch_draft(const Config& config);

// The projector that the settings name, or else that of an hf: model, downloaded if it can be.
// Throws once `stop` is requested.
std::optional<std::filesystem::path> fetch_projector(const Config& config,
                                                     const std::stop_token& stop = {});

// Downloads those files for a server that is already running, and so does not wait without end for
// the hub. Throws once `stop` is requested.
void fetch_in_background(const Config& config, const std::stop_token& stop);

// Throws, for the progress callback of work that is no longer wanted. What it throws is no Error,
// so that nothing takes it for a fault to work around.
void abandon_if_stopped(const std::stop_token& stop);

// These three give the same files but download nothing, so they give nothing for a file that is not
// in the cache.
std::optional<std::filesystem::path> find_model(const Config& config);
std::optional<std::filesystem::path> find_draft(const Config& config);
std::optional<std::filesystem::path> find_projector(const Config& config);

// For `ternd pull`, which also takes a repository that has only MTP heads.
std::filesystem::path fetch_model_or_head(const HubName& name, const Config& config);

}  // namespace ternd
