#pragma once

#include <filesystem>

#include "engine/architectures/pooling.h"
#include "engine/commands/convert/json.h"

namespace ternd::convert {

// Whether config.json describes BERT, RoBERTa or XLM-R.
bool describes_encoder(const Json& config);

// Whether config.json describes a model with a head of its own that gives scores.
bool describes_classifier(const Json& config);

// What a folder says its model is for: the pooling of its sentence-transformers modules, ranking,
// or with kNone, generating text. Throws an Error for a module that ternd cannot compute.
Pooling read_purpose(const std::filesystem::path& folder, const Json& config);

}  // namespace ternd::convert
