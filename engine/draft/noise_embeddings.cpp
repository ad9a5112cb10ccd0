#include "engine/draft/noise_embeddings.h"

#include <cmath>
#include <numeric>
#include <span>

#include "engine/base/error.h"
#include "kernels/reference/blocks.h"

namespace ternd {
namespace {

// Returns weights * input + biases.
std::vector<float> apply_stored_layer(const gguf::Tensor& weights, const gguf::Tensor& biases,
                                      std::span<const float> input) {
  std::vector<float> output(biases.shape[0]);
  reference::dequantize(biases.type, biases.data.data(), output);
  std::vector<float> row(input.size());
  const int64_t row_bytes = weight_format(weights.type).row_bytes(std::ssize(row));
  for (int64_t index = 0; index < std::ssize(output); ++index) {
    reference::dequantize(weights.type, &weights.data[index * row_bytes], row);
    output[index] = std::inner_product(row.begin(), row.end(), input.begin(), output[index]);
    if (std::isfinite(output[index])) continue;
    fail("the tensor {} or its bias is damaged: it holds a value that is not finite", weights.name);
  }
  return output;
}

}  // namespace

std::vector<float> read_noise_embeddings(const gguf::File& file, const DflashSpec& spec) {
  const auto tensor = [&](int index) -> const gguf::Tensor& {
    return *file.find_tensor(spec.model.host_tensors[index]);
  };
  std::vector<float> rows;
  for (const double level : {1000, 0}) {
    std::vector<float> features(kNoiseFeatures);
    constexpr int kPairs = kNoiseFeatures / 2;
    for (int pair = 0; pair < kPairs; ++pair) {
      const double angle = level * std::pow(10000.0, -1.0 * pair / kPairs);
      features[pair] = static_cast<float>(std::sin(angle));
      features[kPairs + pair] = static_cast<float>(std::cos(angle));
    }
    std::vector<float> hidden = apply_stored_layer(tensor(0), tensor(1), features);
    for (float& value : hidden) value /= 1 + std::exp(-value);
    const std::vector<float> row = apply_stored_layer(tensor(2), tensor(3), hidden);
    rows.insert(rows.end(), row.begin(), row.end());
  }
  return rows;
}

}  // namespace ternd
