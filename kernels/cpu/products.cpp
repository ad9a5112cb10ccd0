#include "kernels/cpu/products.h"

#include <algorithm>
#include <cstring>

#include "kernels/check.h"
#include "kernels/reference/elementwise.h"

namespace ternd::cpu {
namespace {

// Multiply-adds in a task: enough to hide its cost, and few enough for threads to finish together.
constexpr int64_t kTaskWork = 128 * 1024;

// Values that are sooner prepared by one thread than handed out.
constexpr int kPrepareTaskValues = 16 * 1024;

int panels_of(const Matrix& matrix) { return divide_up(matrix.rows, kPanelRows); }

int64_t panel_bytes(const Matrix& matrix) {
  return kPanelRows * weight_format(matrix.type).row_bytes(matrix.columns);
}

// One panel's sums, [token][kPanelRows], to their columns of `output`.
void write_sums(float* sums, int panel, const Rows& output, const float* bias, bool accumulate) {
  const int first = panel * kPanelRows;
  const int count = std::min(kPanelRows, output.width - first);
  for (int token = 0; token < output.count; ++token, sums += kPanelRows) {
    float* to = &row_of(output, token)[first];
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

int64_t Products::matrix_bytes(const Matrix& matrix) {
  return panels_of(matrix) * panel_bytes(matrix);
}

void Products::upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) {
  static_assert(Backend::kUploadRows % kPanelRows == 0);
  const MatrixKernels kernels = kernels_.matrix(to.type);
  const size_t stride = panel_bytes(to);
  const int64_t offset = first_row / kPanelRows * panel_bytes(to);
  TERND_CHECK(first_row % kPanelRows == 0 && offset + std::ssize(rows) <= to.bytes());
  std::byte* panels = address(to.buffer.at(offset));
  const size_t whole = rows.size() / stride;
  pool_.for_each(static_cast<int>(whole), [&](int panel, int /*thread*/) {
    kernels.pack_panel(&rows[panel * stride], to.columns, panels + panel * stride);
  });
  if (const auto rest = rows.subspan(whole * stride); !rest.empty()) {
    std::vector<std::byte> padded(stride);
    std::copy(rest.begin(), rest.end(), padded.begin());
    kernels.pack_panel(padded.data(), to.columns, panels + whole * stride);
  }
}

void Products::embed(const Matrix& table, std::span<const Token> tokens, Rows output) {
  const MatrixKernels kernels = kernels_.matrix(table.type);
  pool_.for_each(output.count, [&](int row, int /*thread*/) {
    const Token token = tokens[row];
    TERND_CHECK(token >= 0 && token < table.rows);
    kernels.read_row(address(table.buffer) + token / kPanelRows * panel_bytes(table),
                     token % kPanelRows, table.columns, row_of(output, row).data());
  });
}

void Products::add_operand(const Matrix& matrix) {
  operands_.push_back({.matrix = matrix, .kernels = kernels_.matrix(matrix.type)});
}

// Groups are of even size, in whole tiles of four tokens where they can be.
template <typename Body>
void Products::for_each_group(const ProductInput& input, const Body& body) {
  const int tokens = input.rows.count;
  if (tokens == 0) return;
  const int size = round_up(divide_up(tokens, divide_up(tokens, kMaxProductTokens)), 4);
  for (int first = 0; first < tokens; first += size) {
    const TokenGroup group{first, std::min(size, tokens - first)};
    prepare(input, group);
    body(group);
  }
}

void Products::prepare(const ProductInput& input, TokenGroup group) {
  const int columns = input.rows.width;
  int64_t bytes = 0;
  for (Operand& operand : operands_) {
    TERND_CHECK(operand.matrix.columns == columns);
    const Operand& owner = *std::find_if(
        operands_.begin(), operands_.end(),
        [&](const Operand& other) { return other.matrix.type == operand.matrix.type; });
    operand.prepares = &owner == &operand;
    operand.activation_offset = operand.prepares ? bytes : owner.activation_offset;
    if (operand.prepares) {
      bytes += round_up<int64_t>(operand.kernels.activation_bytes(columns) * group.count, 64);
    }
    const int64_t panel_work = int64_t{kPanelRows} * columns * group.count;
    operand.task_panels = static_cast<int>(divide_up(kTaskWork, panel_work));
    operand.tasks = divide_up(panels_of(operand.matrix), operand.task_panels);
  }
  activations_ = activation_memory_.reserve<std::byte>(bytes);
  auto* normalised = normalised_rows_.reserve<float>(int64_t{pool_.threads()} * columns);

  const int task_tokens = divide_up(kPrepareTaskValues, columns);
  pool_.for_each(divide_up(group.count, task_tokens), [&](int task, int thread) {
    const int end = std::min((task + 1) * task_tokens, group.count);
    for (int token = task * task_tokens; token < end; ++token) {
      std::span<float> row = row_of(input.rows, group.first + token);
      if (input.norm) {
        float* own = normalised + int64_t{thread} * columns;
        reference::rms_norm(row, address<float>(input.norm->weights), input.norm->epsilon, own);
        row = {own, row.size()};
      }
      for (const Operand& operand : operands_) {
        if (!operand.prepares) continue;
        operand.kernels.prepare(row.data(), columns, token, group.count,
                                activations_ + operand.activation_offset);
      }
    }
  });
}

void Products::multiply_panel(const Operand& operand, int panel, TokenGroup group,
                              float* sums) const {
  const Matrix& matrix = operand.matrix;
  operand.kernels.multiply(address(matrix.buffer) + panel * panel_bytes(matrix), matrix.columns,
                           activations_ + operand.activation_offset, group.count, sums);
}

void Products::multiply(const ProductInput& input, std::span<const Product> products) {
  operands_.clear();
  for (const Product& product : products) {
    TERND_CHECK(product.output.width == product.matrix.rows);
    add_operand(product.matrix);
  }
  for_each_group(input, [&](TokenGroup group) {
    int tasks = 0;
    for (const Operand& operand : operands_) tasks += operand.tasks;
    pool_.for_each(tasks, [&](int task, int /*thread*/) {
      size_t index = 0;
      while (task >= operands_[index].tasks) task -= operands_[index++].tasks;
      const Operand& operand = operands_[index];
      const Product& product = products[index];
      const Rows output = product.output.slice(group.first, group.count);
      const float* bias = product.bias ? address<float>(*product.bias) : nullptr;
      const int end = std::min((task + 1) * operand.task_panels, panels_of(operand.matrix));
      for (int panel = task * operand.task_panels; panel < end; ++panel) {
        alignas(64) float sums[kMaxProductTokens * kPanelRows];
        multiply_panel(operand, panel, group, sums);
        write_sums(sums, panel, output, bias, product.accumulate);
      }
    });
  });
}

void Products::multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                              Rows output) {
  TERND_CHECK(gate.rows == output.width && up.rows == output.width);
  operands_.clear();
  add_operand(gate);
  add_operand(up);
  for_each_group(input, [&](TokenGroup group) {
    const int task_panels = operands_[0].task_panels;
    pool_.for_each(operands_[0].tasks, [&](int task, int /*thread*/) {
      const int end = std::min((task + 1) * task_panels, panels_of(gate));
      for (int panel = task * task_panels; panel < end; ++panel) {
        alignas(64) float gates[kMaxProductTokens * kPanelRows];
        alignas(64) float ups[kMaxProductTokens * kPanelRows];
        multiply_panel(operands_[0], panel, group, gates);
        multiply_panel(operands_[1], panel, group, ups);
        kernels_.gate_with_silu(gates, ups, group.count * kPanelRows);
        write_sums(gates, panel, output.slice(group.first, group.count), nullptr, false);
      }
    });
  });
}

}  // namespace ternd::cpu
