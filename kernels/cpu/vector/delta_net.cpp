#include "kernels/cpu/vector/kernels.h"
#include "kernels/cpu/vector/vector.h"

namespace ternd::cpu::TERND_ISA {
namespace {

constexpr int kVectors = kStateStripColumns / kLanes;

// One row of a strip, or a sum over its rows.
using Columns = Floats[kVectors];

// One pass over the strip applies this token, and reads the state at the next token's key. The
// last token has none, so it passes its own and leaves the sums unused.
TERND_INLINE void update(float* state, const float* query, const float* key, const float* next_key,
                         Floats decay, const Columns& delta, Columns& output, Columns& recalled) {
  for (int i = 0; i < kDeltaHeadSize; ++i, state += kStateStripColumns) {
    TERND_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats kept = decay * load(state + v * kLanes);
      const Floats updated = add_product(kept, splat(key[i]), delta[v]);
      output[v] = add_product(output[v], updated, splat(query[i]));
      recalled[v] = add_product(recalled[v], updated, splat(next_key[i]));
      store(state + v * kLanes, updated);
    }
  }
}

}  // namespace

void delta_rule(const DeltaRule& rule) {
  Columns recalled = {};
  for (int i = 0; i < kDeltaHeadSize; ++i) {
    const int row = i * kStateStripColumns;
    prefetch(reinterpret_cast<const std::byte*>(rule.next_state + row), sizeof(Columns));
    TERND_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats state = load(rule.state + row + v * kLanes);
      recalled[v] = add_product(recalled[v], state, splat(rule.keys[i]));
    }
  }
  for (ptrdiff_t token = 0; token < rule.tokens; ++token) {
    const ptrdiff_t input = token * rule.input_stride;
    const Floats decay = splat(rule.decays[token]);
    Columns delta;
    Columns output = {};
    TERND_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats value = load(rule.values + input + v * kLanes);
      delta[v] = splat(rule.betas[token]) * subtract_product(value, decay, recalled[v]);
      recalled[v] = Floats{};
    }
    const float* key = rule.keys + input;
    const float* next_key = token + 1 < rule.tokens ? key + rule.input_stride : key;
    update(rule.state, rule.queries + input, key, next_key, decay, delta, output, recalled);
    TERND_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(rule.outputs + token * rule.output_stride + v * kLanes, output[v]);
    }
  }
}

}  // namespace ternd::cpu::TERND_ISA
