#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/thread_pool.h"

namespace ternd::cpu {

// Multiply-adds in a task: enough to hide its cost, and few enough for threads to finish together.
inline constexpr int64_t kTaskWork = 128 * 1024;

inline int panel_count(const Matrix& matrix) { return divide_up(matrix.rows, kPanelRows); }

inline int64_t panel_bytes(const Matrix& matrix) { return kPanelRows * matrix.row_bytes(); }

// Consecutive slots, at most kMaxProductTokens, whose tokens go through a panel together.
struct TokenGroup {
  int first = 0;
  int count = 0;
};

struct PanelRange {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  PanelRange after(int panels) const { return {first + panels, end + panels}; }
};

// The task'th range of `size` among so many panels.
inline PanelRange task_range(int task, int size, int panels) {
  return {task * size, std::min((task + 1) * size, panels)};
}

struct Slot {
  TokenGroup group;
  int index = 0;  // in the group
};

struct GateRule {
  Gating gating = Gating::kSilu;
  const float* gate_biases = nullptr;  // one for each row of the matrix, or null
  const float* up_biases = nullptr;
};

// Adds a panel's own of a matrix's `biases`, which may be null, to its sums, [token][kPanelRows].
void add_biases(const float* biases, int panel, int tokens, float* sums);

// These panels as MatrixKernels read them. Those of a compact matrix are expanded into memory that
// is the calling thread's until its next call.
const std::byte* readable_panels(const KernelSet& kernels, const Matrix& matrix, PanelRange panels);

// Writes one panel's sums, [token][kPanelRows], to these rows of a product's output.
void write_sums(float* sums, int panel, TokenGroup rows, const Product& product);

// An input, made ready for the matrices that read it: normalised, turned into each one's basis and
// quantized, all in one visit to a token. Matrices of one type and basis share a copy.
class Activations {
 public:
  enum class Use { kMultiplication, kTables };

  Activations(const KernelSet& kernels, ThreadPool& pool, Use use = Use::kMultiplication)
      : kernels_(kernels), pool_(pool), use_(use) {}

  // Prepares the input a group of tokens at a time, and calls body(first row, group) for each. The
  // groups are of about equal size, and all but the last are a multiple of `tile_tokens`.
  template <typename Body>
  void for_each_group(const ProductInput& input, std::span<const Matrix> matrices, int tile_tokens,
                      const Body& body) {
    const int rows = input.rows.count;
    if (rows == 0) return;
    const int size = round_up(divide_up(rows, divide_up(rows, kMaxProductTokens)), tile_tokens);
    for (int first = 0; first < rows; first += size) {
      const TokenGroup group{0, std::min(size, rows - first)};
      slots_.clear();
      for (int index = 0; index < group.count; ++index) slots_.push_back({group, index});
      prepare({input.rows.slice(first, group.count), input.norm}, matrices, slots_);
      body(first, group);
    }
  }

  // Each row of the input fills an equal run of `slots`.
  void prepare(const ProductInput& input, std::span<const Matrix> matrices,
               std::span<const Slot> slots);

  // The activations that the matrix with this index reads, from a slot on.
  const std::byte* prepared(int matrix, int slot) const {
    return copies_ + readers_[matrix].offset + slot * readers_[matrix].slot_bytes;
  }

  // How many panels go through the kernels together, and so belong in one task.
  int panels_at_once(TokenGroup group) const;

  // Calls visit(panel, sums[token][kPanelRows]) for these panels of the matrix with this index.
  template <typename Visit>
  void multiply(int matrix, PanelRange panels, TokenGroup group, const Visit& visit) const {
    for_each_panel(panels, group, visit,
                   [&](PanelRange part, float* sums) { compute(matrix, part, group, sums); });
  }

  // The same with gating(matrix 0's sums, matrix 1's).
  template <typename Visit>
  void multiply_gated(PanelRange panels, TokenGroup group, const GateRule& rule,
                      const Visit& visit) const {
    for_each_panel(panels, group, visit,
                   [&](PanelRange part, float* sums) { compute_gated(part, group, rule, sums); });
  }

 private:
  struct Reader {
    Matrix matrix;
    MatrixKernels kernels;
    int64_t panel_bytes = 0;  // once it is readable
    int64_t slot_bytes = 0;
    int64_t offset = 0;
    bool owns_copy = false;
  };

  template <typename Visit, typename Compute>
  void for_each_panel(PanelRange panels, TokenGroup group, const Visit& visit,
                      const Compute& compute_part) const {
    const int step = panels_at_once(group);
    for (int first = panels.first; first < panels.end; first += step) {
      const PanelRange part{first, std::min(first + step, panels.end)};
      alignas(64) float sums[2 * kPanelSums];
      compute_part(part, sums);
      for (int i = 0; i < part.size(); ++i) visit(first + i, sums + i * kPanelSums);
    }
  }

  // For one panel or two.
  void compute(int matrix, PanelRange panels, TokenGroup group, float* sums) const;
  void compute_gated(PanelRange panels, TokenGroup group, const GateRule& rule, float* sums) const;

  void prepare_row(const ProductInput& input, int row, std::span<const Slot> slots,
                   float* scratch) const;
  void change_basis(const Hadamard& basis, std::span<const float> row, float* changed) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Use use_;
  std::vector<Reader> readers_;
  std::vector<Slot> slots_;
  Scratch memory_;
  Scratch thread_rows_;
  std::byte* copies_ = nullptr;
};

}  // namespace ternd::cpu
