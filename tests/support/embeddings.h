#pragma once

#include <vector>

#include "engine/interface/request.h"
#include "engine/load/loader.h"

namespace ternd::test {

using Vectors = std::vector<std::vector<float>>;

// The raw results of an embedder or a ranker, from one step with no scheduler.
Vectors embed_together(const LoadedModel& model, const std::vector<EmbeddingInput>& inputs);

// Inputs for an Encoder, whose results go to `vectors`.
std::vector<EncoderInput> encoder_inputs(const std::vector<EmbeddingInput>& inputs,
                                         Vectors& vectors);

// Inputs of these lengths, with token ids below 128. Each has a second text from its middle on.
std::vector<EmbeddingInput> inputs_of_lengths(const std::vector<int>& lengths);

}  // namespace ternd::test
