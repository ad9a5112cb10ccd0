#pragma once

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

inline int64_t panel_bytes(const Matrix& matrix) {
  return kPanelRows * weight_format(matrix.type).memory_row_bytes(matrix.columns);
}

// Consecutive slots, at most kMaxProductTokens, whose tokens go through a panel together.
struct TokenGroup {
  int first = 0;
  int count = 0;
};

struct Slot {
  TokenGroup group;
  int index = 0;  // in the group
};

// An input, made ready for the matrices that read it: normalised, turned into each one's basis and
// quantized, all in one visit to a token. Matrices of one type and basis share a copy.
class Activations {
 public:
  Activations(const KernelSet& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  // Each row of the input fills an equal run of `slots`.
  void prepare(const ProductInput& input, std::span<const Matrix> matrices,
               std::span<const Slot> slots);

  // Sets sums[token][kPanelRows] for one panel of the matrix with this index.
  void multiply(int matrix, int panel, TokenGroup group, float* sums) const;

  // silu(matrix 0's sums) * matrix 1's.
  void multiply_gated(int panel, TokenGroup group, float* sums) const;

 private:
  struct Reader {
    Matrix matrix;
    MatrixKernels kernels;
    int64_t panel_bytes = 0;
    int64_t slot_bytes = 0;
    int64_t offset = 0;
    bool owns_copy = false;
  };

  void prepare_row(const ProductInput& input, int row, std::span<const Slot> slots,
                   float* scratch) const;
  void change_basis(const Hadamard& basis, std::span<const float> row, float* changed) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  std::vector<Reader> readers_;
  Scratch memory_;
  Scratch thread_rows_;
  std::byte* copies_ = nullptr;
};

}  // namespace ternd::cpu
