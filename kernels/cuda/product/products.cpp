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

// Advances the jobs' outputs as it goes, in as few passes as the scratch memory allows.
void multiply_tokens(Stream& stream, Input input, std::span<ProductTask> jobs) {
  int64_t rows = 0;
  for (const ProductTask& job : jobs) rows += job.output.width * (job.up != nullptr ? 2 : 1);
  const int64_t token_bytes = slot_bytes(input, jobs);
  const int64_t most_tokens = std::max<int64_t>(Stream::kScratchBytes / token_bytes, 1);
  for (int left = input.count; left > 0; left -= input.count) {
    input.count = static_cast<int>(std::min<int64_t>(left, most_tokens));
    const int tile_tokens = choose_tile_tokens(stream, input.count, rows);
    const Slots slots{input.count, tile_tokens, divide_up(input.count, tile_tokens)};
    multiply_batch(stream, input, jobs, slots, stream.scratch(input.count * token_bytes));
    input.rows += int64_t{input.count} * input.width;
    if (input.gates != nullptr) input.gates += input.count;
    for (ProductTask& job : jobs) job.output.rows += int64_t{input.count} * job.output.width;
  }
}

void run_jobs(Stream& stream, const Input& input, std::span<ProductTask> jobs) {
  const auto fits = [&](const ProductTask& job) {
    return fits_vector_product(stream.device(), input, job);
  };
  if (input.count == 1 && std::ranges::all_of(jobs, fits)) {
    multiply_vector(stream, input, jobs);
  } else {
    multiply_tokens(stream, input, jobs);
  }
}

// As few launches as can be: the first job, if there is one, shares that of the first products.
void run_products(Stream& stream, const ProductInput& input, std::optional<ProductTask> first,
                  std::span<const Product> products) {
  std::array<ProductTask, kMaxJobs> jobs;
  size_t count = 0;
  if (first) jobs[count++] = *first;
  for (const auto& [matrix, output, bias, accumulate] : products) {
    TERND_CHECK(matrix.columns == input.rows.width && matrix.rows == output.width);
    if (count == jobs.size()) {
      run_jobs(stream, make_input(input), jobs);
      count = 0;
    }
    jobs[count++] = make_job(stream.device(), matrix,
                             {address(output), output.width, bias ? address<float>(*bias) : nullptr,
                              accumulate ? Combine::kAdd : Combine::kReplace});
  }
  if (count > 0) run_jobs(stream, make_input(input), std::span(jobs).first(count));
}

}  // namespace

void multiply(Stream& stream, const ProductInput& input, std::span<const Product> products) {
  run_products(stream, input, {}, products);
}

void multiply_gated(Stream& stream, const ProductInput& input, const Matrix& gate, const Matrix& up,
                    Rows output, std::span<const Product> others) {
  TERND_CHECK(gate.rows == output.width && up.rows == output.width);
  TERND_CHECK(gate.columns == input.rows.width && up.columns == input.rows.width);
  for (const ProductTask& job :
       make_gated_jobs(stream.device(), gate, up, {address(output), output.width})) {
    run_products(stream, input, job, std::exchange(others, {}));
  }
}

}  // namespace ternd::cuda
