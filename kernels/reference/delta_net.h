#pragma once

// One token of Gated DeltaNet, on heads of kDeltaHeadSize.
namespace ternd::reference {

// Replaces a head's inputs by their causal convolution, and moves them into `history`, which is
// [tap][channel] with the oldest first. Each tap's weights are `tap_stride` floats after the
// last's.
void convolve(float* head, const float* weights, int tap_stride, float* history);

// The share of the state that a token keeps: exp(rate * softplus(alpha + bias)).
float state_decay(float alpha, float rate, float bias);

struct DeltaToken {
  const float* query;  // normalised and scaled
  const float* key;    // normalised
  const float* value;  // the strip's columns
  float decay;
  float beta;
};

// On one strip S of a head's state: S = decay * S + key * delta^T, where delta is
// beta * (value - decay * S^T key), and output = S^T query. Faster kernels give the same bits.
void delta_rule(const DeltaToken& token, float* strip, float* output);

}  // namespace ternd::reference
