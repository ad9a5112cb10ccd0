#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.h"

// Requests for real models, and ways to run and compare them.
namespace ternd::test {

// Each has a random prompt, and asks for log-probabilities.
GenerationRequest greedy(int prompt_length, int max_tokens, uint32_t seed);
GenerationRequest sampled(int prompt_length, int max_tokens, uint32_t seed);

GenerationRequest scored(GenerationRequest request);

// The request whose prompt is this one's, followed by its reply.
GenerationRequest continued(GenerationRequest request, const GenerationUpdate& reply);

GenerationUpdate read_all(Generation generation);

struct BatchRun {
  std::vector<GenerationUpdate> outputs;
  EngineStats stats;
  size_t most_segments = 0;
};

// These two use the real scheduler with a fake clock, so the same call always runs the same steps.
// This one submits all the requests before the first step.
BatchRun run_together(Runner& runner, const std::vector<GenerationRequest>& requests,
                      const SpeculationOptions& speculation = {},
                      PictureEncoder* pictures = nullptr);

// This one runs a request at a time: each of them, and then the continuation of each.
BatchRun run_two_turns(Runner& runner, std::vector<GenerationRequest> requests,
                       const SpeculationOptions& speculation = {},
                       PictureEncoder* pictures = nullptr);

// These are GoogleTest expectations.
void expect_same_bits(std::span<const SampledToken> got, std::span<const SampledToken> expected);
void expect_same_bits(const GenerationUpdate& got, const GenerationUpdate& expected);
void expect_same_bits(const BatchRun& got, const BatchRun& expected);

}  // namespace ternd::test
