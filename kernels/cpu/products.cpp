#include "kernels/cpu/products.h"

#include <algorithm>
#include <array>

#include "kernels/check.h"

namespace ternd::cpu {
namespace {

// One panel's sums, [token][kPanelRows], to their columns of `output`.
void write_sums(float* sums, int panel, const Rows& output, const float* bias, bool accumulate) {
  const int first = panel * kPanelRows;
  const int count = std::min(kPanelRows, output.width - first);
  for (int token = 0; token < output.count; ++token, sums += kPanelRows) {
    float* to = &row_of(output, token)[first];
    // The next panel's place. A prompt's rows are too many streams for the processor to follow.
    __builtin_prefetch(to + count, 1, 2);
    if (bias != nullptr) {
      for (int i = 0; i < count; ++i) sums[i] += bias[first + i];
    }
    if (accumulate) {
      for (int i = 0; i < count; ++i) to[i] += sums[i];
    } else {
      for (int i = 0; i < count; ++i) to[i] = sums[i];
    }
  }
}

}  // namespace

void Products::upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) {
  static_assert(Backend::kUploadRows % kPanelRows == 0);
  const MatrixKernels kernels = kernels_.matrix(to.type);
  const int64_t row_bytes = weight_format(to.type).row_bytes(to.columns);
  TERND_CHECK(first_row % kPanelRows == 0 && first_row + std::ssize(rows) / row_bytes <= to.rows);
  const auto pack = [&](const std::byte* from, int panel) {
    const int64_t offset = (first_row / kPanelRows + panel) * panel_bytes(to);
    kernels.pack_panel(from, to.columns, address(to.buffer.at(offset)));
  };
  const size_t stride = kPanelRows * row_bytes;
  const auto whole = static_cast<int>(rows.size() / stride);
  pool_.for_each(whole, [&](int panel, int /*thread*/) { pack(&rows[panel * stride], panel); });
  if (const auto rest = rows.subspan(whole * stride); !rest.empty()) {
    std::vector<std::byte> padded(stride);
    std::copy(rest.begin(), rest.end(), padded.begin());
    pack(padded.data(), whole);
  }
}

void Products::embed(const Matrix& table, std::span<const Token> tokens, Rows output) {
  const MatrixKernels kernels = kernels_.matrix(table.type);
  pool_.for_each(output.count, [&](int row, int /*thread*/) {
    const Token token = tokens[row];
    TERND_CHECK(token >= 0 && token < table.rows);
    float* values = row_of(output, row).data();
    kernels.read_row(address(table.buffer) + token / kPanelRows * panel_bytes(table),
                     token % kPanelRows, table.columns, values);
    if (!table.basis) return;
    kernels_.hadamard(values, table.columns, table.basis->block);
    const float* signs = address<float>(table.basis->signs);
    for (int k = 0; k < table.columns; ++k) values[k] *= signs[k];
  });
}

// Calls body(range of panels, first row, group) to cover the panels and the input's rows. Groups
// are of even size, in whole tiles of four tokens where they can be.
template <typename Body>
void Products::for_each_task(const ProductInput& input, std::span<const Matrix> matrices,
                             int panels, const Body& body) {
  const int rows = input.rows.count;
  if (rows == 0) return;
  const int size = round_up(divide_up(rows, divide_up(rows, kMaxProductTokens)), 4);
  for (int first = 0; first < rows; first += size) {
    const TokenGroup group{0, std::min(size, rows - first)};
    slots_.clear();
    for (int index = 0; index < group.count; ++index) slots_.push_back({group, index});
    activations_.prepare({input.rows.slice(first, group.count), input.norm}, matrices, slots_);

    const int64_t panel_work = int64_t{kPanelRows} * input.rows.width * group.count;
    const auto task_panels = round_up(static_cast<int>(divide_up(kTaskWork, panel_work)),
                                      activations_.panels_at_once(group));
    pool_.for_each(divide_up(panels, task_panels), [&](int task, int /*thread*/) {
      body(task_range(task, task_panels, panels), first, group);
    });
  }
}

void Products::multiply(const ProductInput& input, std::span<const Product> products) {
  matrices_.clear();
  int panels = 0;
  for (const Product& product : products) {
    TERND_CHECK(product.output.width == product.matrix.rows);
    matrices_.push_back(product.matrix);
    panels += panel_count(product.matrix);
  }
  for_each_task(input, matrices_, panels, [&](PanelRange range, int first, TokenGroup group) {
    for (int index = 0; range.end > 0; ++index) {
      const Product& product = products[index];
      const int count = panel_count(product.matrix);
      const PanelRange own{std::max(range.first, 0), std::min(range.end, count)};
      activations_.multiply(index, own, group, [&](int panel, float* sums) {
        write_sums(sums, panel, product.output.slice(first, group.count),
                   product.bias ? address<float>(*product.bias) : nullptr, product.accumulate);
      });
      range = range.after(-count);
    }
  });
}

void Products::multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                              Rows output) {
  TERND_CHECK(gate.rows == output.width && up.rows == output.width);
  const auto body = [&](PanelRange range, int first, TokenGroup group) {
    activations_.multiply_gated(range, group, [&](int panel, float* sums) {
      write_sums(sums, panel, output.slice(first, group.count), nullptr, false);
    });
  };
  for_each_task(input, std::array{gate, up}, panel_count(gate), body);
}

}  // namespace ternd::cpu
