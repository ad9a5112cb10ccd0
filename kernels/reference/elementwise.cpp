#include "kernels/reference/elementwise.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "kernels/activation.h"

namespace ternd::reference {
namespace {

// Value k goes to partial sum k mod 16, an order that the compiler may keep in vectors.
float sum_of_squares(std::span<const float> values) {
  constexpr size_t kLanes = 16;
  float lanes[kLanes] = {};
  size_t first = 0;
  for (; first + kLanes <= values.size(); first += kLanes) {
    for (size_t i = 0; i < kLanes; ++i) lanes[i] += values[first + i] * values[first + i];
  }
  for (size_t k = first; k < values.size(); ++k) lanes[k - first] += values[k] * values[k];
  float sum = 0;
  for (const float lane : lanes) sum += lane;
  return sum;
}

void rotate_pair(float& x, float& y, float cosine, float sine) {
  const float turned = x * cosine - y * sine;
  y = x * sine + y * cosine;
  x = turned;
}

}  // namespace

void rms_norm(std::span<const float> input, const float* weights, float epsilon, float* output) {
  const float mean = sum_of_squares(input) / static_cast<float>(input.size());
  const float scale = 1 / std::sqrt(mean + epsilon);
  for (size_t k = 0; k < input.size(); ++k) output[k] = input[k] * scale * weights[k];
}

void gate_with_silu(float* gate, const float* up, int count) {
  for (int k = 0; k < count; ++k) gate[k] = gate[k] / (1 + std::exp(-gate[k])) * up[k];
}

void gate_with_gelu(float* gate, const float* up, int count) {
  for (int k = 0; k < count; ++k) {
    const float x = gate[k];
    gate[k] = x * sigmoid(kGeluSlope * (x + kGeluCube * x * x * x)) * up[k];
  }
}

void gate_with_clamps(float* gate, const float* up, int count) {
  for (int k = 0; k < count; ++k) {
    const float x = std::min(gate[k], kClampedGateLimit);
    gate[k] = x * sigmoid(kClampedGateSlope * x) *
              (std::clamp(up[k], -kClampedGateLimit, kClampedGateLimit) + 1);
  }
}

void take_tanh(float* values, int count) {
  for (int k = 0; k < count; ++k) values[k] = std::tanh(values[k]);
}

void gate_with_sigmoid(float* values, const float* gates, int count) {
  for (int k = 0; k < count; ++k) values[k] *= sigmoid(gates[k]);
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

void l2_norm(std::span<float> head, float epsilon, float scale) {
  const float factor = scale / std::sqrt(sum_of_squares(head) + epsilon);
  for (float& value : head) value *= factor;
}

void hadamard(float* values, int count, int block) {
  for (int stride = 1; stride < block; stride *= 2) {
    for (int k = 0; k < count; ++k) {
      if ((k & stride) != 0) continue;
      const float sum = values[k] + values[k + stride];
      values[k + stride] = values[k] - values[k + stride];
      values[k] = sum;
    }
  }
  const float scale = 1 / std::sqrt(static_cast<float>(block));
  for (int k = 0; k < count; ++k) values[k] *= scale;
}

void compute_angles(int position, const float* frequencies, float magnitude,
                    std::span<float> angles) {
  compute_angles(&position, nullptr, frequencies, magnitude, angles);
}

void compute_angles(const Position* positions, const float* axes, const float* frequencies,
                    float magnitude, std::span<float> angles) {
  const size_t pairs = angles.size() / 2;
  for (size_t i = 0; i < pairs; ++i) {
    const Position position = positions[axes != nullptr ? static_cast<int>(axes[i]) : 0];
    const double angle = position * double{frequencies[i]};
    angles[i] = static_cast<float>(std::cos(angle)) * magnitude;
    angles[pairs + i] = static_cast<float>(std::sin(angle)) * magnitude;
  }
}

void rotate(float* head, std::span<const float> angles, bool pairs_adjacent) {
  const size_t pairs = angles.size() / 2;
  if (pairs_adjacent) {
    for (size_t i = 0; i < pairs; ++i) {
      rotate_pair(head[2 * i], head[2 * i + 1], angles[i], angles[pairs + i]);
    }
  } else {
    for (size_t i = 0; i < pairs; ++i) {
      rotate_pair(head[i], head[pairs + i], angles[i], angles[pairs + i]);
    }
  }
}

}  // namespace ternd::reference
