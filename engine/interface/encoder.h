#pragma once

#include <span>

#include "kernels/types.h"

namespace ternd {

struct EncoderLimits {
  int context = 0;       // tokens in the longest input
  int batch_tokens = 0;  // summed over the inputs of the largest batch; at least `context`
  int layers = 0;
  int lanes = 0;  // batches that may be under way at once
  int vocabulary = 0;
  int vector_size = 0;  // floats in an input's result; 1 for a ranker
};

// One input of a batch. Its rows attend to one another, and to nothing else.
struct EncoderInput {
  std::span<const Token> tokens;
  int second_text_at = 0;   // see EmbeddingInput
  std::span<float> vector;  // receives the result after the last layer
};

// Some consecutive layers over one batch. A batch's steps come in order, with the same inputs in
// the same lane, but other lanes' steps may come between them. A batch may be left unfinished.
struct EncoderStep {
  int lane = 0;  // where the rows' hidden states are kept from one step to the next
  std::span<const EncoderInput> inputs;
  int first_layer = 0;  // 0 begins with the tokens' embeddings
  int layers = 0;
};

// The engine's whole view of a model whose rows attend in both directions, so that an input cannot
// be cut between steps. An input's result has the same bits in any batch, lane and division into
// steps. A causal model that gives vectors is a Runner instead.
class Encoder {
 public:
  virtual ~Encoder() = default;

  virtual const EncoderLimits& limits() const = 0;

  // Returns once the device has done the step, since the engine times it.
  virtual void run(const EncoderStep& step) = 0;
};

}  // namespace ternd
