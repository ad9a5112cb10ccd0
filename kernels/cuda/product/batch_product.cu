#include <algorithm>

#include "kernels/check.h"
#include "kernels/cuda/product/activations.cuh"
#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/weights.cuh"

namespace ternd::cuda {
namespace {

constexpr int kPrepareThreads = 256;

// The input as some jobs read it.
struct Form {
  int group = 0;
  Basis basis;
  std::byte* activations = nullptr;

  bool operator==(const Form&) const = default;
};

struct Preparation {
  Input input;
  Slots slots;
  std::array<Form, kMaxJobs> forms;

  bool operator==(const Preparation&) const = default;
};

// The grid is [form][part of a row][row].
__global__ void __launch_bounds__(kMaxThreads) prepare_rows(const __grid_constant__ Preparation p) {
  const Input& input = p.input;
  const Form& form = p.forms[blockIdx.z];
  const auto token = static_cast<int>(blockIdx.x);
  const float* row = input.rows + int64_t{token} * input.width;
  const int column = (static_cast<int>(blockIdx.y * blockDim.x) + thread_index()) * kOctet;
  const bool is_active = column < input.padded_width();
  auto* exchange = pointer_to<float4>(dynamic_shared());
  const Octet octet = prepare_octet(input, form.basis, row, column,
                                    norm_factor(input, row, exchange), is_active, exchange);
  if (!is_active) return;

  const QuantizedOctet quantized = form.group > 0 ? quantize(octet, form.group) : QuantizedOctet{};
  const int copies = p.slots.count / input.count;
#pragma unroll 1
  for (int copy = 0; copy < copies; ++copy) {
    const int64_t slot =
        p.slots.of_rows != nullptr ? p.slots.of_rows[token * copies + copy] : token;
    if (form.group == 0) {
      auto* quads =
          pointer_to<float4>(form.activations + (slot * input.padded_width() + column) * 4);
      quads[0] = octet.quad(0);
      quads[1] = octet.quad(1);
      continue;
    }
    std::byte* piece =
        form.activations + (int64_t{column / kPieceColumns} * p.slots.count + slot) * kPieceBytes;
    const int place = column % kPieceColumns;
    *pointer_to<uint2>(piece + place) = quantized.integers;
    if (place % kScaleColumns == 0) {
      pointer_to<float>(piece + kPieceColumns)[place / kScaleColumns] = quantized.scale;
    }
  }
}

bool read_alike(const Job& a, const Job& b) { return a.group() == b.group() && a.basis == b.basis; }

bool launch_alike(const Job& a, const Job& b) {
  return a.codec == b.codec && a.basis == b.basis && (a.up == nullptr) == (b.up == nullptr);
}

// Whether none before it is alike.
bool is_first(std::span<const Job> jobs, const Job& job, bool (*alike)(const Job&, const Job&)) {
  return std::none_of(jobs.data(), &job, [&](const Job& other) { return alike(job, other); });
}

int64_t form_bytes(const Input& input, const Job& job) {
  const int64_t columns = input.padded_width();
  return job.codec.is_quantized() ? columns / kPieceColumns * kPieceBytes : columns * 4;
}

Preparation prepare(Stream& stream, const Input& input, std::span<const Job> jobs,
                    const Slots& slots, std::byte* scratch) {
  Preparation p{input, slots};
  int forms = 0;
  int threads = kPrepareThreads;
  for (const Job& job : jobs) {
    if (!is_first(jobs, job, read_alike)) continue;
    p.forms[forms++] = {job.group(), job.basis, scratch};
    scratch += form_bytes(input, job) * slots.count;
    threads = std::max(threads, job.basis.block / kOctet);
  }
  const Extent blocks{input.count, divide_up(input.padded_width(), threads * kOctet), forms};
  const int shared_bytes = std::max(threads * int{sizeof(Octet)}, input.segments() * 4);
  launch(stream, prepare_rows, {blocks, threads, shared_bytes}, p);
  return p;
}

}  // namespace

int64_t slot_bytes(const Input& input, std::span<const Job> jobs) {
  int64_t bytes = 0;
  for (const Job& job : jobs) bytes += is_first(jobs, job, read_alike) ? form_bytes(input, job) : 0;
  return bytes;
}

void multiply_batch(Stream& stream, const Input& input, std::span<const Job> jobs,
                    const Slots& slots, std::byte* scratch) {
  TERND_CHECK(jobs.size() <= kMaxJobs);
  const Preparation prepared = prepare(stream, input, jobs, slots, scratch);
  for (const Job& job : jobs) {
    if (!is_first(jobs, job, launch_alike)) continue;
    const auto form = std::ranges::find_if(prepared.forms, [&](const Form& candidate) {
      return candidate.group == job.group() && candidate.basis == job.basis;
    });
    BatchProducts products{form->activations, input.width, slots};
    for (const Job& other : jobs) {
      if (launch_alike(job, other)) products.jobs[products.job_count++] = other;
    }
    (job.codec.is_quantized() ? multiply_integer_tiles : multiply_float_tiles)(stream, products);
  }
}

}  // namespace ternd::cuda
