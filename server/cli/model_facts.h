#pragma once

#include <filesystem>
#include <string>

#include "engine/gguf/file.h"
#include "engine/load/loader.h"
#include "server/config/config.h"
#include "server/models/model_info.h"

namespace ternd {

ModelFacts read_facts(const std::filesystem::path& path, const gguf::File& file,
                      const ModelSpec& model, int context);

// A text that changes when a file that the settings name does, or comes to be downloaded.
std::string stamp_files(const Config& config);

// Twelve hex digits that change whenever the bits of a reply may.
std::string make_fingerprint(const Config& config, const LoadedModel& model);

}  // namespace ternd
