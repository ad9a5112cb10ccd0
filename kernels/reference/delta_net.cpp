#include "kernels/reference/delta_net.h"

#include <cmath>

#include "kernels/state_layout.h"

namespace ternd::reference {

void convolve(float* __restrict head, const float* __restrict weights, int tap_stride,
              float* __restrict history) {
  constexpr int kPast = kConvolutionTaps - 1;
  for (int k = 0; k < kDeltaHeadSize; ++k) {
    float sum = 0;
    for (int tap = 0; tap < kPast; ++tap) {
      float& past = history[tap * kDeltaHeadSize + k];
      sum += weights[tap * tap_stride + k] * past;
      past = tap + 1 < kPast ? history[(tap + 1) * kDeltaHeadSize + k] : head[k];
    }
    head[k] = sum + weights[kPast * tap_stride + k] * head[k];
  }
}

float state_decay(float alpha, float rate, float bias) {
  const float x = alpha + bias;
  return std::exp(rate * (x > 20 ? x : std::log1p(std::exp(x))));
}

void delta_rule(const DeltaToken& token, float* strip, float* output) {
  for (int j = 0; j < kStateStripColumns; ++j) {
    float recalled = 0;
    for (int i = 0; i < kDeltaHeadSize; ++i) {
      recalled = std::fma(strip[i * kStateStripColumns + j], token.key[i], recalled);
    }
    const float delta = token.beta * std::fma(-token.decay, recalled, token.value[j]);
    output[j] = 0;
    for (int i = 0; i < kDeltaHeadSize; ++i) {
      float& state = strip[i * kStateStripColumns + j];
      state = std::fma(token.key[i], delta, token.decay * state);
      output[j] = std::fma(state, token.query[i], output[j]);
    }
  }
}

}  // namespace ternd::reference
