#include "kernels/cpu/activations.h"

#include <algorithm>

#include "kernels/check.h"
#include "kernels/reference/elementwise.h"

namespace ternd::cpu {
namespace {

// Values that are sooner prepared by one thread than handed out.
constexpr int kTaskValues = 16 * 1024;

int64_t readable_panel_bytes(const Matrix& matrix) {
  return kPanelRows * weight_format(matrix.type).memory_row_bytes(matrix.columns);
}

}  // namespace

void add_biases(const float* biases, int panel, int tokens, float* sums) {
  if (biases == nullptr) return;
  float own[kPanelRows];
  std::copy_n(biases + int64_t{panel} * kPanelRows, kPanelRows, own);
  for (int token = 0; token < tokens; ++token, sums += kPanelRows) {
    for (int i = 0; i < kPanelRows; ++i) sums[i] += own[i];
  }
}

const std::byte* readable_panels(const KernelSet& kernels, const Matrix& matrix,
                                 PanelRange panels) {
  const int64_t stride = panel_bytes(matrix);
  const std::byte* first = address(matrix.buffer) + panels.first * stride;
  if (!matrix.is_compact) return first;
  thread_local Scratch memory;
  const int64_t bytes = readable_panel_bytes(matrix);
  auto* expanded = memory.reserve<std::byte>(panels.size() * bytes);
  for (int i = 0; i < panels.size(); ++i) {
    kernels.compact.expand_panel(matrix.type, first + i * stride, matrix.columns,
                                 expanded + i * bytes);
  }
  return expanded;
}

void write_sums(float* sums, int panel, TokenGroup rows, const Product& product) {
  const int first = panel * kPanelRows;
  const int count = std::min(kPanelRows, product.output.width - first);
  const float* bias = product.bias ? address<float>(*product.bias) + first : nullptr;
  for (int row = rows.first; row < rows.first + rows.count; ++row, sums += kPanelRows) {
    float* to = &row_of(product.output, row)[first];
    // The next panel's place. A prompt's rows are too many streams for the processor to follow.
    __builtin_prefetch(to + count, 1, 2);
    if (bias != nullptr) {
      for (int i = 0; i < count; ++i) sums[i] += bias[i];
    }
    if (product.accumulate) {
      for (int i = 0; i < count; ++i) to[i] += sums[i];
    } else {
      for (int i = 0; i < count; ++i) to[i] = sums[i];
    }
  }
}

void Activations::prepare(const ProductInput& input, std::span<const Matrix> matrices,
                          std::span<const Slot> slots) {
  const int columns = input.rows.width;
  readers_.clear();
  int64_t bytes = 0;
  for (const Matrix& matrix : matrices) {
    TERND_CHECK(matrix.columns == columns);
    const auto twin = std::find_if(readers_.begin(), readers_.end(), [&](const Reader& other) {
      return other.matrix.type == matrix.type && other.matrix.basis == matrix.basis;
    });
    MatrixKernels kernels = kernels_.matrix(matrix.type);
    if (use_ == Use::kTables) {
      kernels.activation_bytes = kernels.tables.activation_bytes;
      kernels.prepare = kernels.tables.prepare;
    }
    const bool owns_copy = twin == readers_.end();
    const Reader reader{matrix,
                        kernels,
                        readable_panel_bytes(matrix),
                        kernels.activation_bytes(columns),
                        owns_copy ? bytes : twin->offset,
                        owns_copy};
    if (owns_copy) bytes += round_up<int64_t>(reader.slot_bytes * std::ssize(slots), 64);
    readers_.push_back(reader);
  }
  copies_ = memory_.reserve<std::byte>(bytes);
  auto* scratch = thread_rows_.reserve<float>(int64_t{2} * columns * pool_.threads());

  const int rows = input.rows.count;
  const int row_slots = static_cast<int>(slots.size()) / rows;
  const int task_rows = divide_up(kTaskValues / row_slots + 1, columns);
  pool_.for_each(divide_up(rows, task_rows), [&](int task, int thread) {
    for (int row = task * task_rows; row < std::min((task + 1) * task_rows, rows); ++row) {
      prepare_row(input, row, slots.subspan(row * row_slots, row_slots),
                  scratch + int64_t{2} * columns * thread);
    }
  });
}

// `scratch` has room for two rows.
void Activations::prepare_row(const ProductInput& input, int row, std::span<const Slot> slots,
                              float* scratch) const {
  std::span<const float> plain = row_of(input.rows, row);
  if (input.norm) {
    reference::rms_norm(plain, address<float>(input.norm->weights), input.norm->epsilon, scratch);
    plain = {scratch, plain.size()};
  }
  float* changed = scratch + plain.size();
  for (const Reader& reader : readers_) {
    if (!reader.owns_copy) continue;
    const std::optional<Hadamard>& basis = reader.matrix.basis;
    if (basis) change_basis(*basis, plain, changed);
    for (const Slot& slot : slots) {
      reader.kernels.prepare(basis ? changed : plain.data(), input.rows.width, slot.index,
                             slot.group.count,
                             copies_ + reader.offset + slot.group.first * reader.slot_bytes);
    }
  }
}

void Activations::change_basis(const Hadamard& basis, std::span<const float> row,
                               float* changed) const {
  const int head_size = static_cast<int>(row.size()) / basis.value_heads;
  const int per_key_head = basis.value_heads / basis.key_heads;
  const float* signs = address<float>(basis.signs);
  for (int head = 0; head < basis.value_heads; ++head) {
    const float* from =
        &row[(head % per_key_head * basis.key_heads + head / per_key_head) * head_size];
    const int to = head * head_size;
    for (int k = 0; k < head_size; ++k) changed[to + k] = from[k] * signs[to + k];
  }
  kernels_.hadamard(changed, static_cast<int>(row.size()), basis.block);
}

int Activations::panels_at_once(TokenGroup group) const {
  const auto pairs = [&](const Reader& reader) { return reader.kernels.pairs_panels(group.count); };
  return std::ranges::any_of(readers_, pairs) ? 2 : 1;
}

void Activations::compute(int matrix, PanelRange panels, TokenGroup group, float* sums) const {
  const Reader& reader = readers_[matrix];
  const MatrixKernels& kernels = reader.kernels;
  const std::byte* first = reader.matrix.is_compact
                               ? readable_panels(kernels_, reader.matrix, panels)
                               : address(reader.matrix.buffer) + panels.first * reader.panel_bytes;
  const auto call = [&](auto kernel, int i) {
    kernel(first + i * reader.panel_bytes, reader.matrix.columns, prepared(matrix, group.first),
           group.count, sums + i * kPanelSums);
  };
  if (panels.size() == 2 && kernels.pairs_panels(group.count))
    return call(kernels.multiply_pair, 0);
  for (int i = 0; i < panels.size(); ++i) call(kernels.multiply, i);
}

void Activations::compute_gated(PanelRange panels, TokenGroup group, const GateRule& rule,
                                float* sums) const {
  alignas(64) float ups[2 * kPanelSums];
  compute(0, panels, group, sums);
  compute(1, panels, group, ups);
  for (int i = 0; i < panels.size(); ++i) {
    add_biases(rule.gate_biases, panels.first + i, group.count, sums + i * kPanelSums);
    add_biases(rule.up_biases, panels.first + i, group.count, ups + i * kPanelSums);
    kernels_.gate(rule.gating)(sums + i * kPanelSums, ups + i * kPanelSums,
                               group.count * kPanelRows);
  }
}

}  // namespace ternd::cpu
