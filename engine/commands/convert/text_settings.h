#pragma once

#include <cstdint>
#include <filesystem>

#include "engine/commands/convert/json.h"
#include "engine/gguf/metadata.h"

namespace ternd::convert {

// Sets all that turns text into tokens and ends a reply: the vocabulary of `vocabulary_size`
// tokens, their roles, the chat templates and the sampling defaults. `config` is config.json.
void convert_text_settings(const std::filesystem::path& folder, const Json& config,
                           int64_t vocabulary_size, gguf::Metadata& metadata);

}  // namespace ternd::convert
