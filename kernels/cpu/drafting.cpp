#include "kernels/cpu/drafting.h"

#include <algorithm>

#include "kernels/check.h"
#include "kernels/reference/drafting.h"

namespace ternd::cpu {

void DraftingOperations::convolve_runs(const Batch& batch, Rows input,
                                       const RunConvolution& convolution, Rows output) {
  const int groups = input.width / convolution.group;
  pool_.for_each(output.count, [&](int row, int /*thread*/) {
    const Batch::Run& run =
        *(std::ranges::upper_bound(batch.runs, row, {}, &Batch::Run::first_row) - 1);
    const std::span<float> sums = row_of(output, row);
    if (!convolution.accumulate) std::ranges::fill(sums, 0.0F);
    for (int tap = 0; tap < convolution.taps && row - tap >= run.first_row; ++tap) {
      reference::add_convolution_tap(
          row_of(input, row - tap), address<float>(convolution.base) + int64_t{tap} * input.width,
          &row_of(convolution.offsets, row)[convolution.first_offset + tap * groups],
          convolution.group, sums.data());
    }
  });
}

// A row's weights are spread over its whole panel, so reading it costs what the panel does.
void DraftingOperations::multiply_listed(const ProductInput& input, const Product& product,
                                         std::span<const int32_t> listed) {
  by_panel_.clear();
  while (!listed.empty()) {
    const int end = (listed.front() / kPanelRows + 1) * kPanelRows;
    by_panel_.emplace_back(listed.begin(), std::ranges::lower_bound(listed, end));
    TERND_CHECK(listed.front() >= 0 && by_panel_.back().back() < product.matrix.rows);
    listed = listed.subspan(by_panel_.back().size());
  }
  activations_.for_each_group(input, {&product.matrix, 1}, 1, [&](int first, TokenGroup group) {
    pool_.for_each(static_cast<int>(by_panel_.size()), [&](int task, int /*thread*/) {
      const std::span<const int32_t> rows = by_panel_[task];
      const int panel = rows.front() / kPanelRows;
      activations_.multiply(0, {panel, panel + 1}, group, [&](int /*panel*/, const float* sums) {
        for (int token = 0; token < group.count; ++token, sums += kPanelRows) {
          const std::span<float> to = row_of(product.output, first + token);
          for (const int32_t row : rows) {
            to[row] = (product.accumulate ? to[row] : 0) + sums[row % kPanelRows];
          }
        }
      });
    });
  });
}

}  // namespace ternd::cpu
