#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/weight_format.h"

namespace ternd::test {

// Random tensor data from integer arithmetic and exactly rounded float operations alone, since
// <random>'s distributions and libm differ between machines.
class TinyWeights {
 public:
  // Each name has a stream of its own, so one tensor's shape does not disturb another's values.
  TinyWeights(uint64_t seed, std::string_view tensor_name);

  // `count` weights as GGUF stores them, with a mean of zero and about this standard deviation.
  std::vector<std::byte> centred(WeightType type, int64_t count, float deviation);

  // F32 values within 30% of `gain`, or of its negative too.
  std::vector<std::byte> gains(int64_t count, float gain, bool either_sign);

  std::vector<int32_t> signs(int64_t count);

 private:
  uint32_t next();
  float uniform(float low, float high);
  void fill_block(const WeightFormat& format, float scale, std::span<std::byte> block);

  uint64_t state_;
};

}  // namespace ternd::test
