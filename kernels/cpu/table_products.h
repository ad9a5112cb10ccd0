#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/activations.h"

namespace ternd::cpu {

// Spreads products by table lookup (TableKernels) over threads. A task is a band of rows times some
// groups of tokens. Bands are as tall as they can be, since each one makes all the tables anew.
class TableProducts {
 public:
  TableProducts(const KernelSet& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool), activations_(kernels, pool, Activations::Use::kTables) {}

  // Whether tables are quicker than multiplication for this product. The methods below take no
  // other.
  bool is_quicker(const Matrix& matrix, int tokens) const;

  void multiply(const ProductInput& input, std::span<const Product> products);
  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                      Gating gating, Rows output);

 private:
  struct Task {
    int matrix = 0;
    PanelRange panels;
    TokenGroup tokens;
  };

  // Runs the tasks of `products`. With a `gate`, matrices_ has a gate's matrix and then another.
  void run(const ProductInput& input, std::span<const Product> products, KernelSet::Gate gate);
  void plan_tasks(std::span<const Product> products, int tokens);
  void compute(int matrix, const Task& task, float* sums, std::byte* workspace) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Activations activations_;
  std::vector<Matrix> matrices_;
  std::vector<Task> tasks_;
  Scratch thread_memory_;
};

}  // namespace ternd::cpu
