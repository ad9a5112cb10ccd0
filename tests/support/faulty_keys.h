#pragma once

#include "engine/gguf/file.h"

namespace ternd::test {

// What makes some real models' keys hard to quantize.
enum class KeyFault {
  kSlowBias,      // a huge bias in channels that RoPE hardly turns
  kMidSpeedBias,  // the same, in channels that it turns once in a page or two
  kOutliers,      // a few channels 20 times larger, and the queries' as much smaller
};

// A copy of a tiny model of F32 weights, with the fault in every attention layer. The copy borrows
// the tensors that it does not change.
gguf::File with_key_fault(const gguf::File& model, KeyFault fault);

}  // namespace ternd::test
