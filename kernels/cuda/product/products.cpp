#include "kernels/cuda/product/products.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "kernels/check.h"
#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/vector_product.h"

namespace ternd::cuda {
namespace {

// Advances the tasks' outputs as it goes, in as few passes as the scratch memory allows.
void multiply_tokens(Stream& stream, Input input, std::span<ProductTask> tasks) {
  int64_t rows = 0;
  for (const ProductTask& task : tasks) rows += task.output.width * (task.up != nullptr ? 2 : 1);
  const int64_t token_bytes = slot_bytes(input, tasks);
  const int64_t most_tokens = std::max<int64_t>(Stream::kScratchBytes / token_bytes, 1);
  for (int left = input.count; left > 0; left -= input.count) {
    input.count = static_cast<int>(std::min<int64_t>(left, most_tokens));
    const int tile_tokens = choose_tile_tokens(stream, input.count, rows);
    const Slots slots{input.count, tile_tokens, divide_up(input.count, tile_tokens)};
    multiply_batch(stream, input, tasks, slots, stream.scratch(input.count * token_bytes));
    input.rows += int64_t{input.count} * input.width;
    if (input.gates != nullptr) input.gates += input.count;
    for (ProductTask& task : tasks) task.output.rows += int64_t{input.count} * task.output.width;
  }
}

void run_tasks(Stream& stream, const Input& input, std::span<ProductTask> tasks) {
  const auto fits = [&](const ProductTask& task) {
    return fits_vector_product(stream.device(), input, task);
  };
  if (input.count == 1 && std::ranges::all_of(tasks, fits)) {
    multiply_vector(stream, input, tasks);
  } else {
    multiply_tokens(stream, input, tasks);
  }
}

// Uses as few launches as it can: `first`, if it is set, shares the launch of the first products.
void run_products(Stream& stream, const ProductInput& input, std::optional<ProductTask> first,
                  std::span<const Product> products) {
  std::array<ProductTask, kMaxTasks> tasks;
  size_t count = 0;
  if (first) tasks[count++] = *first;
  for (const auto& [matrix, output, bias, accumulate] : products) {
    TERND_CHECK(matrix.columns == input.rows.width && matrix.rows == output.width);
    if (count == tasks.size()) {
      run_tasks(stream, make_input(input), tasks);
      count = 0;
    }
    tasks[count++] = make_task(stream.device(), matrix,
                               {address(output), output.width, floats_of(bias),
                                accumulate ? Combine::kAdd : Combine::kReplace});
  }
  if (count > 0) run_tasks(stream, make_input(input), std::span(tasks).first(count));
}

}  // namespace

void multiply(Stream& stream, const ProductInput& input, std::span<const Product> products) {
  run_products(stream, input, {}, products);
}

void multiply_gated(Stream& stream, const ProductInput& input, const Matrix& gate, const Matrix& up,
                    Gating gating, Rows output, std::span<const Product> others) {
  TERND_CHECK(gate.rows == output.width && up.rows == output.width);
  TERND_CHECK(gate.columns == input.rows.width && up.columns == input.rows.width);
  const Output gated{.rows = address(output), .width = output.width, .gating = gating};
  for (const ProductTask& task : make_gated_tasks(stream.device(), gate, up, gated)) {
    run_products(stream, input, task, std::exchange(others, {}));
  }
}

}  // namespace ternd::cuda
