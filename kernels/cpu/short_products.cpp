#include "kernels/cpu/short_products.h"

#include <algorithm>
#include <cstring>

#include "kernels/check.h"
#include "kernels/reference/blocks.h"

namespace ternd::cpu {
namespace {

// A group's shorts stay in L2 while the weights pass, and share the cost of fetching them.
constexpr int kGroupTokens = 16 * kShortTileTokens;
constexpr int kStripPanels = 4;

// Longer rows would be rounded too coarsely.
constexpr int kMostShortColumns = 8192;

int64_t short_panel_bytes(int columns) {
  return kShortScaleBytes + int64_t{sizeof(int16_t)} * kPanelRows * columns;
}

}  // namespace

bool ShortProducts::suit(const Matrix& matrix) const {
  const bool is_half = matrix.type == WeightType::kF16 || matrix.type == WeightType::kBF16;
  return kernels_.multiply_shorts != nullptr && is_half && matrix.rows % kPanelRows == 0 &&
         matrix.columns % kShortChunk == 0 && matrix.columns <= kMostShortColumns;
}

int64_t ShortProducts::bytes(const Matrix& matrix) {
  return matrix.rows / kPanelRows * short_panel_bytes(matrix.columns);
}

void ShortProducts::upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) {
  const int64_t row_bytes = weight_format(to.type).row_bytes(to.columns);
  const auto count = static_cast<int>(std::ssize(rows) / row_bytes);
  TERND_CHECK(first_row % kPanelRows == 0 && count % kPanelRows == 0);
  TERND_CHECK(first_row + count <= to.rows);
  pool_.for_each(count / kPanelRows, [&](int index, int /*thread*/) {
    const Buffer panel =
        to.buffer.at((first_row / kPanelRows + index) * short_panel_bytes(to.columns));
    auto* const pairs = address<int16_t>(panel.at(kShortScaleBytes));
    std::vector<float> weights(to.columns);
    std::vector<int16_t> shorts(to.columns);
    for (int row = 0; row < kPanelRows; ++row) {
      reference::dequantize(to.type, &rows[(index * kPanelRows + row) * row_bytes], weights);
      address<float>(panel)[row] =
          kernels_.round_to_shorts(weights.data(), to.columns, kShortChunk, shorts.data());
      for (int k = 0; k < to.columns; k += 2) {
        std::memcpy(pairs + k * kPanelRows + 2 * row, &shorts[k], 2 * sizeof(int16_t));
      }
    }
  });
}

// A thread's tasks are consecutive, so it rounds a group once for all of its strips, and no thread
// waits for another's rounding.
void ShortProducts::multiply(Rows input, std::span<const Product> products, Activate activate) {
  if (input.count == 0) return;
  strips_.clear();
  for (const Product& product : products) {
    TERND_CHECK(product.matrix.holds_shorts && product.matrix.columns == input.width);
    TERND_CHECK(product.output.width == product.matrix.rows);
    const int panels = product.matrix.rows / kPanelRows;
    for (int first = 0; first < panels; first += kStripPanels) {
      strips_.push_back({&product, first, std::min(kStripPanels, panels - first)});
    }
  }
  const int strips = static_cast<int>(strips_.size());
  const int group_tokens =
      round_up(divide_up(input.count, divide_up(input.count, kGroupTokens)), kShortTileTokens);
  const int64_t group_shorts = int64_t{kGroupTokens} * input.width;
  auto* const all_shorts = shorts_.reserve<int16_t>(group_shorts * pool_.threads());
  auto* const all_scales = scales_.reserve<float>(int64_t{kGroupTokens} * pool_.threads());
  threads_.assign(pool_.threads(), {.group = -1});

  pool_.for_each(divide_up(input.count, group_tokens) * strips, [&](int task, int thread) {
    const int group = task / strips;
    const int first = group * group_tokens;
    const int tokens = std::min(group_tokens, input.count - first);
    int16_t* const shorts = all_shorts + thread * group_shorts;
    float* const scales = all_scales + thread * kGroupTokens;
    // A short tile repeats its last token.
    const int slots = threads_[thread].group == group ? 0 : round_up(tokens, kShortTileTokens);
    for (int token = 0; token < slots; ++token) {
      const int slot = token % kShortTileTokens;
      scales[token] =
          kernels_.round_to_shorts(row_of(input, first + std::min(token, tokens - 1)).data(),
                                   input.width, kShortTileTokens * kShortChunk,
                                   shorts + (token - slot) * input.width + slot * kShortChunk);
    }
    threads_[thread].group = group;

    const Strip& strip = strips_[task % strips];
    const auto& [matrix, output, bias, accumulate] = *strip.product;
    const int64_t panel_bytes = short_panel_bytes(input.width);
    const int column = strip.first_panel * kPanelRows;
    kernels_.multiply_shorts({.inputs = shorts,
                              .input_scales = scales,
                              .tokens = tokens,
                              .columns = input.width,
                              .panels = address(matrix.buffer) + strip.first_panel * panel_bytes,
                              .panel_count = strip.panels,
                              .panel_bytes = panel_bytes,
                              .biases = bias ? address<float>(*bias) + column : nullptr,
                              .outputs = &row_of(output, first)[column],
                              .output_stride = output.width,
                              .accumulate = accumulate});
    for (int token = 0; token < tokens && activate != nullptr; ++token) {
      activate(&row_of(output, first + token)[column], strip.panels * kPanelRows);
    }
  });
}

}  // namespace ternd::cpu
