#pragma once

#include <span>

#include "kernels/types.h"

namespace ternd::reference {

// output = weights * input / sqrt(mean(input^2) + epsilon). It may be done in place.
void rms_norm(std::span<const float> input, const float* weights, float epsilon, float* output);

// gate = gating(gate, up), for each kind of Gating in turn.
void gate_with_silu(float* gate, const float* up, int count);
void gate_with_gelu(float* gate, const float* up, int count);
void gate_with_clamps(float* gate, const float* up, int count);

void take_tanh(float* values, int count);

// values *= sigmoid(gates).
void gate_with_sigmoid(float* values, const float* gates, int count);

float sigmoid(float x);

// head /= sqrt(sum(head^2) + epsilon), times `scale`.
void l2_norm(std::span<float> head, float epsilon, float scale);

// The normalised Walsh-Hadamard transform, in Sylvester's order, of each block in place.
void hadamard(float* values, int count, int block);

// The cosines and then the sines of position * frequencies, times `magnitude`.
void compute_angles(int position, const float* frequencies, float magnitude,
                    std::span<float> angles);

// The same where pair i has the position positions[axes[i]], or positions[0] if `axes` is null.
void compute_angles(const Position* positions, const float* axes, const float* frequencies,
                    float magnitude, std::span<float> angles);

// Turns pair i of a head's leading values by angle i.
void rotate(float* head, std::span<const float> angles, bool pairs_adjacent);

}  // namespace ternd::reference
