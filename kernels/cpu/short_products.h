#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/encoder_kernels.h"
#include "kernels/cpu/thread_pool.h"

namespace ternd::cpu {

// Products with the matrices that have `holds_shorts`; encoder_kernels.h says what those are.
class ShortProducts {
 public:
  // Changes `count` values in place.
  using Activate = void (*)(float* values, int count);

  ShortProducts(const EncoderKernels& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  // Whether shorts would be faster than the matrix's own type, and about as exact.
  bool suit(const Matrix& matrix) const;
  static int64_t bytes(const Matrix& matrix);

  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows);

  // `activate`, if it is not null, is applied to the results while they are in the cache.
  void multiply(Rows input, std::span<const Product> products, Activate activate = nullptr);

 private:
  // The panels of one product that go through a group of tokens in one task.
  struct Strip {
    const Product* product;
    int first_panel;
    int panels;
  };

  struct alignas(64) ThreadState {
    int group = 0;  // whose rounded rows the thread holds
  };

  const EncoderKernels& kernels_;
  ThreadPool& pool_;
  std::vector<Strip> strips_;
  std::vector<ThreadState> threads_;
  Scratch shorts_;
  Scratch scales_;
};

}  // namespace ternd::cpu
