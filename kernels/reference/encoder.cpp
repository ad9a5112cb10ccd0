#include "kernels/reference/encoder.h"

#include <cmath>
#include <numbers>
#include <span>

#include "kernels/kv_layout.h"
#include "kernels/reference/attention.h"

namespace ternd::reference {

void layer_norm(float* row, int width, const float* weights, const float* biases, float epsilon) {
  double sum = 0;
  for (int k = 0; k < width; ++k) sum += row[k];
  const double mean = sum / width;
  double squares = 0;
  for (int k = 0; k < width; ++k) squares += (row[k] - mean) * (row[k] - mean);
  const double scale = 1 / std::sqrt(squares / width + epsilon);
  for (int k = 0; k < width; ++k) {
    row[k] = static_cast<float>(weights[k] * (row[k] - mean) * scale + biases[k]);
  }
}

void gelu(float* values, int count) {
  for (float& x : std::span(values, count)) x *= std::erfc(-x / std::numbers::sqrt2_v<float>) / 2;
}

void gelu_tanh(float* values, int count) {
  constexpr float kRoot = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  for (float& x : std::span(values, count)) {
    x *= (1 + std::tanh(kRoot * (x + 0.044715F * x * x * x))) / 2;
  }
}

void attend_to_all(const EncoderHead& head) {
  const float scale = 1 / std::sqrt(static_cast<float>(head.size));
  for (int row = 0; row < head.query_count; ++row) {
    float query[kMaxHeadSize];
    for (int k = 0; k < head.size; ++k) query[k] = head.queries[row * head.stride + k] * scale;
    RunningSoftmax softmax(std::span(head.outputs + row * head.stride, head.size));
    for (int key = 0; key < head.key_count; ++key) {
      softmax.add_key(query, head.keys + key * head.stride, head.values + key * head.stride);
    }
    softmax.divide();
  }
}

}  // namespace ternd::reference
