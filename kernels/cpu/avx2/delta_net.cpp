#include "kernels/cpu/avx2/kernels.h"
#include "kernels/cpu/avx2/vector.h"

namespace ternd::cpu::avx2 {
namespace {

constexpr int kVectors = kStateStripColumns / kLanes;

// One row of a strip, or a sum over its rows.
using Columns = __m256[kVectors];

// One pass over the strip applies this token, and reads the state at the next token's key. The
// last token has none, so it passes its own and leaves the sums unused.
TERND_INLINE void update(float* state, const float* query, const float* key, const float* next_key,
                         __m256 decay, const Columns& delta, Columns& output, Columns& recalled) {
  for (int i = 0; i < kDeltaHeadSize; ++i, state += kStateStripColumns) {
    TERND_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const __m256 kept = _mm256_mul_ps(decay, _mm256_load_ps(state + v * kLanes));
      const __m256 updated = _mm256_fmadd_ps(_mm256_broadcast_ss(key + i), delta[v], kept);
      output[v] = _mm256_fmadd_ps(updated, _mm256_broadcast_ss(query + i), output[v]);
      recalled[v] = _mm256_fmadd_ps(updated, _mm256_broadcast_ss(next_key + i), recalled[v]);
      _mm256_store_ps(state + v * kLanes, updated);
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
      const __m256 state = _mm256_load_ps(rule.state + row + v * kLanes);
      recalled[v] = _mm256_fmadd_ps(state, _mm256_set1_ps(rule.keys[i]), recalled[v]);
    }
  }
  for (ptrdiff_t token = 0; token < rule.tokens; ++token) {
    const ptrdiff_t input = token * rule.input_stride;
    const __m256 decay = _mm256_set1_ps(rule.decays[token]);
    Columns delta;
    Columns output = {};
    TERND_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const __m256 value = _mm256_loadu_ps(rule.values + input + v * kLanes);
      delta[v] = _mm256_mul_ps(_mm256_set1_ps(rule.betas[token]),
                               _mm256_fnmadd_ps(decay, recalled[v], value));
      recalled[v] = _mm256_setzero_ps();
    }
    const float* key = rule.keys + input;
    const float* next_key = token + 1 < rule.tokens ? key + rule.input_stride : key;
    update(rule.state, rule.queries + input, key, next_key, decay, delta, output, recalled);
    TERND_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      _mm256_storeu_ps(rule.outputs + token * rule.output_stride + v * kLanes, output[v]);
    }
  }
}

}  // namespace ternd::cpu::avx2
