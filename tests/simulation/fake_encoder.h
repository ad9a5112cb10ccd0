#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/interface/encoder.h"
#include "engine/interface/request.h"

namespace ternd::test {

inline constexpr EncoderLimits kEncoderLimits{.context = 2048,
                                              .batch_tokens = 2048,
                                              .layers = 12,
                                              .lanes = 3,
                                              .vocabulary = 100,
                                              .vector_size = 3};

// An input's state is a hash of its tokens and of the layers so far, which is kept at its first row
// in its lane. So a wrong lane, a moved input or a missed layer changes its vector.
class FakeEncoder : public Encoder {
 public:
  FakeEncoder();

  const EncoderLimits& limits() const override { return kEncoderLimits; }
  void run(const EncoderStep& step) override;

  std::function<void(const EncoderStep&)> before_step;

 private:
  std::vector<std::vector<uint64_t>> lanes_;
};

// What a FakeEncoder must produce for a request, worked out with no batches and no scheduler.
std::vector<float> expected_vectors(const EmbeddingRequest& request);

// The inputs have random lengths from `shortest` to `longest`, and some are pairs.
EmbeddingRequest inputs_of(int count, int shortest, int longest, uint32_t seed);

int tokens_in(const EmbeddingRequest& request);

}  // namespace ternd::test
