#include "kernels/cpu/products.h"

#include <algorithm>
#include <array>

#include "kernels/check.h"

namespace ternd::cpu {

void Products::upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) {
  static_assert(Backend::kUploadRows % kPanelRows == 0);
  const MatrixKernels kernels = kernels_.matrix(to.type);
  const int64_t row_bytes = weight_format(to.type).row_bytes(to.columns);
  TERND_CHECK(first_row % kPanelRows == 0 && first_row + std::ssize(rows) / row_bytes <= to.rows);
  const auto pack = [&](const std::byte* from, int panel) {
    const int64_t offset = (first_row / kPanelRows + panel) * panel_bytes(to);
    std::byte* packed = address(to.buffer.at(offset));
    if (to.is_compact) return kernels_.compact.pack_panel(to.type, from, to.columns, packed);
    kernels.pack_panel(from, to.columns, packed);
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
    const int panel = token / kPanelRows;
    kernels.read_row(readable_panels(kernels_, table, {panel, panel + 1}), token % kPanelRows,
                     table.columns, values);
    if (!table.basis) return;
    kernels_.hadamard(values, table.columns, table.basis->block);
    const float* signs = address<float>(table.basis->signs);
    for (int k = 0; k < table.columns; ++k) values[k] *= signs[k];
  });
}

// Calls body(range of panels, the input's rows, group) to cover the panels and the input.
template <typename Body>
void Products::for_each_task(const ProductInput& input, std::span<const Matrix> matrices,
                             int panels, const Body& body) {
  constexpr int kTileTokens = 4;
  activations_.for_each_group(input, matrices, kTileTokens, [&](int first, TokenGroup group) {
    const int64_t panel_work = int64_t{kPanelRows} * input.rows.width * group.count;
    const auto task_panels = round_up(static_cast<int>(divide_up(kTaskWork, panel_work)),
                                      activations_.panels_at_once(group));
    pool_.for_each(divide_up(panels, task_panels), [&](int task, int /*thread*/) {
      body(task_range(task, task_panels, panels), TokenGroup{first, group.count}, group);
    });
  });
}

void Products::multiply(const ProductInput& input, std::span<const Product> products) {
  by_tables_.clear();
  by_panels_.clear();
  matrices_.clear();
  int panels = 0;
  for (const Product& product : products) {
    TERND_CHECK(product.output.width == product.matrix.rows);
    if (tables_.is_quicker(product.matrix, input.rows.count)) {
      by_tables_.push_back(product);
      continue;
    }
    by_panels_.push_back(product);
    matrices_.push_back(product.matrix);
    panels += panel_count(product.matrix);
  }
  if (!by_tables_.empty()) tables_.multiply(input, by_tables_);
  if (by_panels_.empty()) return;
  for_each_task(input, matrices_, panels, [&](PanelRange range, TokenGroup rows, TokenGroup group) {
    for (int index = 0; range.end > 0; ++index) {
      const Product& product = by_panels_[index];
      const int count = panel_count(product.matrix);
      const PanelRange own{std::max(range.first, 0), std::min(range.end, count)};
      activations_.multiply(index, own, group, [&](int panel, float* sums) {
        write_sums(sums, panel, rows, product);
      });
      range = range.after(-count);
    }
  });
}

void Products::multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                              Gating gating, Rows output) {
  TERND_CHECK(gate.rows == output.width && up.rows == output.width);
  if (tables_.is_quicker(gate, output.count) && tables_.is_quicker(up, output.count)) {
    return tables_.multiply_gated(input, gate, up, gating, output);
  }
  const Product product{gate, output};
  const auto body = [&](PanelRange range, TokenGroup rows, TokenGroup group) {
    activations_.multiply_gated(range, group, {gating}, [&](int panel, float* sums) {
      write_sums(sums, panel, rows, product);
    });
  };
  for_each_task(input, std::array{gate, up}, panel_count(gate), body);
}

}  // namespace ternd::cpu
