#pragma once

#include <cstdint>
#include <optional>

#include "kernels/backend.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"

namespace ternd::cuda {

// Backend::delta_net: one launch for short runs, and three for a prompt.
class DeltaNet {
 public:
  explicit DeltaNet(Stream& stream);

  // No run has more than `most_rows`.
  void advance(const Step& step, int most_rows, const DeltaNetInput& input,
               const DeltaNetWeights& weights, const StateLayer& state, std::optional<Rows> output);

 private:
  Stream& stream_;
  int32_t* arrivals_;  // [run][value head, then key head], zero between launches
};

}  // namespace ternd::cuda
