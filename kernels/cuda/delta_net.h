#pragma once

#include <cstdint>
#include <optional>

#include "kernels/backend.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"

namespace ternd::cuda {

// Backend::delta_net, in one launch.
class DeltaNet {
 public:
  explicit DeltaNet(Stream& stream);

  void advance(const Step& step, const DeltaNetInput& input, const DeltaNetWeights& weights,
               const StateLayer& state, std::optional<Rows> output);

 private:
  Stream& stream_;
  int32_t* arrivals_;  // [run][key head], zero between launches
};

}  // namespace ternd::cuda
