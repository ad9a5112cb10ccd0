#pragma once

#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/commands/convert/json.h"
#include "engine/gguf/metadata.h"

namespace ternd::convert {

// The model that config.json describes.
struct SourceModel {
  ModelSpec spec;                    // its tensors are those that the checkpoint must have
  std::vector<float> rope_divisors;  // Llama 3's, one for each frequency; or none
  int64_t first_position = 0;  // the rows of an encoder's table of positions that are never used
  // The ids of "yes" and "no", if a ranker's head is those rows of the output matrix.
  std::vector<int64_t> answer_tokens;
  bool is_beside_projector = false;  // in the same checkpoint
};

// Reads config.json, and sets the architecture's keys. Throws an Error for any setting that would
// make the converted model compute something else than the original, or keep it from loading.
SourceModel convert_config(const Json& config, Pooling pooling, gguf::Metadata& metadata);

// Once the vocabulary is in the metadata, gives Qwen3-Reranker its template and its answers.
void finish_causal_ranker(SourceModel& model, gguf::Metadata& metadata);

}  // namespace ternd::convert
