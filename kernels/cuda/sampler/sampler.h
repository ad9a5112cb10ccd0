#pragma once

// Sampling on the device, so that only the chosen tokens return to the host. ranked_row.cuh answers
// questions about a row's likeliest tokens, shortlist.cuh narrows them down for the rarer
// samplers, and sampler.cu draws from them.

#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/stream.h"
#include "kernels/gpu/draws.h"

namespace ternd::cuda {

// Backend::sample. The whole device summarises the logits tile by tile, and then one block for
// each row reads only the tiles that can matter.
class Sampler {
 public:
  explicit Sampler(Stream& stream) : stream_(stream) {}

  void sample(Rows logits, std::span<const SampleRequest> requests,
              std::span<SampledToken> results);

 private:
  Stream& stream_;
  DrawLists lists_;
};

}  // namespace ternd::cuda
