#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/activations.h"
#include "kernels/cpu/table_products.h"

namespace ternd::cpu {

// The back end's operations on matrices, spread over threads by rows. A row's sum is never split.
class Products {
 public:
  Products(const KernelSet& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool), activations_(kernels, pool), tables_(kernels, pool) {}

  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows);
  void embed(const Matrix& table, std::span<const Token> tokens, Rows output);
  void multiply(const ProductInput& input, std::span<const Product> products);
  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                      Gating gating, Rows output);

 private:
  template <typename Body>
  void for_each_task(const ProductInput& input, std::span<const Matrix> matrices, int panels,
                     const Body& body);

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Activations activations_;
  TableProducts tables_;
  // The products of one call, by the way that they are computed, and the matrices of the second.
  std::vector<Product> by_tables_;
  std::vector<Product> by_panels_;
  std::vector<Matrix> matrices_;
};

}  // namespace ternd::cpu
