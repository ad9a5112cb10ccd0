#include "kernels/cuda/product/products.h"

#include <algorithm>
#include <array>

#include "kernels/check.h"
#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/vector_product.h"

namespace ternd::cuda {
namespace {

// Advances the jobs' outputs as it goes, in as few passes as the scratch memory allows.
void multiply_tokens(Stream& stream, Input input, std::span<Job> jobs) {
  int64_t rows = 0;
  for (const Job& job : jobs) rows += job.output.width * (job.up != nullptr ? 2 : 1);
  const int64_t token_bytes = slot_bytes(input, jobs);
  const int64_t most_tokens = std::max<int64_t>(Stream::kScratchBytes / token_bytes, 1);
  for (int left = input.count; left > 0; left -= input.count) {
    input.count = static_cast<int>(std::min<int64_t>(left, most_tokens));
    const int tile_tokens = choose_tile_tokens(stream.device(), input.count, rows);
    const Slots slots{input.count, tile_tokens, divide_up(input.count, tile_tokens)};
    multiply_batch(stream, input, jobs, slots, stream.scratch(input.count * token_bytes));
    input.rows += int64_t{input.count} * input.width;
    for (Job& job : jobs) job.output.rows += int64_t{input.count} * job.output.width;
  }
}

void run_jobs(Stream& stream, const Input& input, std::span<Job> jobs) {
  const auto fits = [&](const Job& job) {
    return fits_vector_product(stream.device(), input, job);
  };
  if (input.count == 1 && std::ranges::all_of(jobs, fits)) {
    multiply_vector(stream, input, jobs);
  } else {
    multiply_tokens(stream, input, jobs);
  }
}

void run_job(Stream& stream, const Input& input, Job job) { run_jobs(stream, input, {&job, 1}); }

}  // namespace

void multiply(Stream& stream, const ProductInput& input, std::span<const Product> products) {
  while (!products.empty()) {
    std::array<Job, kMaxJobs> jobs;
    const size_t count = std::min(products.size(), jobs.size());
    for (size_t i = 0; i < count; ++i) {
      const auto& [matrix, output, bias, accumulate] = products[i];
      TERND_CHECK(matrix.columns == input.rows.width && matrix.rows == output.width);
      jobs[i] =
          make_job(matrix, {address(output), output.width, bias ? address<float>(*bias) : nullptr,
                            accumulate ? Combine::kAdd : Combine::kReplace});
    }
    run_jobs(stream, make_input(input), std::span(jobs).first(count));
    products = products.subspan(count);
  }
}

void multiply_gated(Stream& stream, const ProductInput& input, const Matrix& gate, const Matrix& up,
                    Rows output) {
  TERND_CHECK(gate.rows == output.width && up.rows == output.width);
  TERND_CHECK(gate.columns == input.rows.width && up.columns == input.rows.width);
  for (const Job& job : make_gated_jobs(gate, up, {address(output), output.width})) {
    run_job(stream, make_input(input), job);
  }
}

}  // namespace ternd::cuda
