#pragma once

#include <span>

#include "kernels/gpu/draws.h"
#include "kernels/vulkan/stream.h"

namespace ternd::vulkan {

// Backend::sample. The whole device summarises the logits tile by tile, and then one group for each
// row reads only the tiles that can matter.
class Sampler {
 public:
  explicit Sampler(Stream& stream) : stream_(stream) {}

  void sample(Rows logits, std::span<const SampleRequest> requests,
              std::span<SampledToken> results);

 private:
  Stream& stream_;
  gpu::DrawLists lists_;
};

}  // namespace ternd::vulkan
