#include "kernels/cpu/row_operations.h"

#include <algorithm>

#include "kernels/check.h"
#include "kernels/cpu/encoder_kernels.h"
#include "kernels/reference/elementwise.h"

namespace ternd::cpu {
namespace {

constexpr int kMappedChunkValues = 2048;  // which stay in L1 from one pass to the next

}  // namespace

void RowOperations::add_rows(std::span<const ProductInput> parts, float scale, Rows output) {
  constexpr int64_t kMostParts = 2;
  TERND_CHECK(std::ssize(parts) <= kMostParts);
  const int width = output.width;
  auto* normed = thread_rows_.reserve<float>(kMostParts * width * pool_.threads());
  pool_.for_each(output.count, [&](int row, int thread) {
    const float* terms[kMostParts] = {};
    for (int i = 0; i < std::ssize(parts); ++i) {
      const std::span<const float> values = row_of(parts[i].rows, row);
      const std::optional<Norm>& norm = parts[i].norm;
      float* own = normed + (thread * kMostParts + i) * width;
      if (norm) reference::rms_norm(values, address<float>(norm->weights), norm->epsilon, own);
      terms[i] = norm ? own : values.data();
    }
    float* sums = row_of(output, row).data();
    if (parts.empty()) {
      std::fill_n(sums, width, 0.0F);
    } else if (parts.size() == 1) {
      for (int k = 0; k < width; ++k) sums[k] = terms[0][k] * scale;
    } else {
      for (int k = 0; k < width; ++k) sums[k] = (terms[0][k] + terms[1][k]) * scale;
    }
  });
}

void RowOperations::map_values(Rows input, const ValueMap& map, Rows output) {
  const int chunks = divide_up(input.width, kMappedChunkValues);
  pool_.for_each(input.count * chunks, [&](int task, int /*thread*/) {
    const int row = task / chunks;
    const int first = task % chunks * kMappedChunkValues;
    const float* factors =
        map.factors ? &row_of(*map.factors, row)[map.first_factor + first] : nullptr;
    map_chunk(&row_of(input, row)[first], map, factors,
              std::min(kMappedChunkValues, input.width - first), &row_of(output, row)[first]);
  });
}

void RowOperations::map_chunk(const float* input, const ValueMap& map, const float* factors,
                              int count, float* output) const {
  const int padded = round_up(count, kPanelRows);
  alignas(64) float values[kMappedChunkValues];
  alignas(64) float multipliers[kMappedChunkValues] = {};
  for (int k = 0; k < count; ++k) {
    values[k] = std::min(std::max(input[k] * map.input_scale, map.lowest), map.highest);
    multipliers[k] = factors != nullptr ? factors[k] * map.scale : map.scale;
  }
  std::fill(values + count, values + padded, 0.0F);
  if (map.activation == Activation::kGeluTanh) {
    kernels_.gate_with_gelu(values, multipliers, padded);
    std::copy_n(values, count, output);
    return;
  }
  if (map.activation == Activation::kGelu) kernels_.encoder->gelu(values, padded);
  if (map.activation == Activation::kTanh) kernels_.take_tanh(values, padded);
  for (int k = 0; k < count; ++k) output[k] = values[k] * multipliers[k];
}

}  // namespace ternd::cpu
