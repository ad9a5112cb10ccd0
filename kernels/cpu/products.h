#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/thread_pool.h"

namespace ternd::cpu {

// The back end's operations on matrices, spread over threads by rows. A row's sum is never split.
class Products {
 public:
  Products(const KernelSet& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  // With its rows padded to whole panels.
  static int64_t matrix_bytes(const Matrix& matrix);

  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows);
  void embed(const Matrix& table, std::span<const Token> tokens, Rows output);
  void multiply(const ProductInput& input, std::span<const Product> products);
  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up, Rows output);

 private:
  // A matrix in the present operation, and the activations that it reads.
  struct Operand {
    Matrix matrix;
    MatrixKernels kernels;
    int64_t activation_offset = 0;
    bool prepares = false;  // otherwise an earlier matrix of its type does
    int task_panels = 0;
    int tasks = 0;
  };

  // Some consecutive rows of the input.
  struct TokenGroup {
    int first = 0;
    int count = 0;
  };

  void add_operand(const Matrix& matrix);
  template <typename Body>
  void for_each_group(const ProductInput& input, const Body& body);
  void prepare(const ProductInput& input, TokenGroup group);
  void multiply_panel(const Operand& operand, int panel, TokenGroup group, float* sums) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  std::vector<Operand> operands_;
  Scratch activation_memory_;
  Scratch normalised_rows_;  // one for each thread
  std::byte* activations_ = nullptr;
};

}  // namespace ternd::cpu
