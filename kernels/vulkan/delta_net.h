#pragma once

#include <optional>
#include <vector>

#include "kernels/vulkan/stream.h"

namespace ternd::vulkan {

// Backend::delta_net, in three launches: the convolution, the recurrence and the norm.
class DeltaNet {
 public:
  explicit DeltaNet(Stream& stream) : stream_(stream) {}

  // `page_ids` is where the batch's pages are staged.
  void begin_step(const Batch& batch, Address page_ids);

  void advance(const DeltaNetInput& input, const DeltaNetWeights& weights, const StateLayer& state,
               const std::optional<Rows>& output);

 private:
  void stage_runs();

  Stream& stream_;
  const Batch* batch_ = nullptr;
  Address page_ids_ = 0;
  Address staged_runs_ = 0;  // or 0 until the step's first layer
  Address staged_row_runs_ = 0;
  std::vector<shader::Recurrence> runs_;
  std::vector<int32_t> row_runs_;
};

}  // namespace ternd::vulkan
