#include <algorithm>

#include "kernels/check.h"
#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/half_dots.cuh"
#include "kernels/cuda/product/prefetch.cuh"

namespace ternd::cuda {
namespace {

constexpr int kPrepareThreads = 256;

// The input as some tasks read it.
struct Form {
  int group = 0;
  WeightType terms = WeightType::kF32;  // or the type of its terms
  Basis basis;
  std::byte* activations = nullptr;

  bool operator==(const Form&) const = default;
};

struct Preparation {
  Input input;
  Slots slots;
  std::array<Form, kMaxTasks> forms;
  NextWeights next;
  LaunchClock* clock = nullptr;

  bool operator==(const Preparation&) const = default;
};

// The grid is [form][part of a row][row]. Blocks beyond the last row only prefetch.
__global__ void __launch_bounds__(kMaxThreads)
    prepare_rows(const __grid_constant__ Large<Preparation> p) {
  const Input& input = p.input;
  const Form& form = p.forms[blockIdx.z];
  const auto token = static_cast<int>(blockIdx.x);
  if (token >= input.count) {
    const auto threads = static_cast<int>(blockDim.x);
    const auto parts = static_cast<int>(gridDim.y * gridDim.z);
    const int block =
        (token - input.count) * parts + static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y);
    prefetch_runs(p.next, block * threads + thread_index(),
                  (static_cast<int>(gridDim.x) - input.count) * parts * threads);
  }
  const LaunchScope scope(p.clock);
  if (token >= input.count) return;
  const float* row = input.rows + int64_t{token} * input.width;
  const int column = (static_cast<int>(blockIdx.y * blockDim.x) + thread_index()) * kOctet;
  const bool is_active = column < input.padded_width();
  auto* exchange = pointer_to<float4>(dynamic_shared());
  const Octet octet = prepare_octet(input, form.basis, row, column,
                                    row_factor(input, token, exchange), is_active, exchange);
  if (!is_active) return;

  const bool has_terms = form.terms != WeightType::kF32;
  const QuantizedOctet quantized =
      form.group > 0 && !has_terms ? quantize(octet, form.group) : QuantizedOctet{};
  const int copies = p.slots.count / input.count;
#pragma unroll 1
  for (int copy = 0; copy < copies; ++copy) {
    const int64_t slot =
        p.slots.of_rows != nullptr ? p.slots.of_rows[token * copies + copy] : token;
    if (has_terms) {
      std::byte* segment =
          form.activations + (slot * input.segments() + column / kSegment) * kHalfSegmentBytes;
      const float scale = write_terms(octet, form.terms, segment);
      if (lane_index() == 0) *pointer_to<float>(segment + 4 * kSegment) = scale;
      continue;
    }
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

Form form_of(const ProductTask& task, std::byte* activations = nullptr) {
  return {task.group(), task.has_terms ? task.codec.type : WeightType::kF32, task.basis,
          activations};
}

bool read_alike(const ProductTask& a, const ProductTask& b) { return form_of(a) == form_of(b); }

bool launch_alike(const ProductTask& a, const ProductTask& b) {
  return a.codec == b.codec && read_alike(a, b) && (a.up == nullptr) == (b.up == nullptr);
}

// Whether no earlier task is like this one.
bool is_first(std::span<const ProductTask> tasks, const ProductTask& task,
              bool (*alike)(const ProductTask&, const ProductTask&)) {
  return std::none_of(tasks.data(), &task,
                      [&](const ProductTask& other) { return alike(task, other); });
}

int64_t form_bytes(const Input& input, const ProductTask& task) {
  if (task.has_terms) return int64_t{input.segments()} * kHalfSegmentBytes;
  const int64_t columns = input.padded_width();
  return task.codec.is_quantized() ? columns / kPieceColumns * kPieceBytes : columns * 4;
}

// The weights to prefetch: the start of every panel, if memory is the limit and no routing has yet
// to pick the weights.
NextWeights first_weights(Stream& stream, const Input& input, std::span<const ProductTask> tasks,
                          const Slots& slots) {
  constexpr int kFewTokens = 32;
  constexpr int kPreparingNanoseconds = 2500;
  NextWeights next;
  if (slots.tiles != nullptr || slots.count > kFewTokens) return next;
  int64_t panels = 0;
  for (const ProductTask& task : tasks) panels += task.weight_panels();
  const auto bytes =
      static_cast<int64_t>(prefetch_bytes(stream, KnobId::kEarlyPrefetch, kPreparingNanoseconds) /
                           static_cast<double>(panels));
  std::ranges::transform(tasks, next.begin(), [&](const ProductTask& task) -> WeightRuns {
    const int64_t panel_bytes = task.codec.panel_bytes(input.width);
    const auto lines = static_cast<int>(std::min(bytes, panel_bytes) / kPrefetchStride);
    return {task.weights, task.up, panel_bytes, task.output.panels(), 1, 0, lines};
  });
  return next;
}

Preparation prepare(Stream& stream, const Input& input, std::span<const ProductTask> tasks,
                    const Slots& slots, std::byte* scratch) {
  Preparation p{.input = input, .slots = slots, .next = first_weights(stream, input, tasks, slots)};
  int forms = 0;
  int threads = kPrepareThreads;
  for (const ProductTask& task : tasks) {
    if (!is_first(tasks, task, read_alike)) continue;
    p.forms[forms++] = form_of(task, scratch);
    scratch += form_bytes(input, task) * slots.count;
    threads = std::max(threads, task.basis.block / kOctet);
  }
  int lines = 0;
  for (const WeightRuns& runs : p.next) lines += runs.count * runs.lines;
  const int prefetchers = std::min(divide_up(lines, threads), stream.device().multiprocessors);
  const int parts = divide_up(input.padded_width(), threads * kOctet);
  const Extent blocks{input.count + divide_up(prefetchers, parts * forms), parts, forms};
  const int shared_bytes = std::max(threads * int{sizeof(Octet)}, input.segments() * 4);
  launch(stream, prepare_rows, {blocks, threads, shared_bytes}, p);
  return p;
}

}  // namespace

int64_t slot_bytes(const Input& input, std::span<const ProductTask> tasks) {
  int64_t bytes = 0;
  for (const ProductTask& task : tasks)
    bytes += is_first(tasks, task, read_alike) ? form_bytes(input, task) : 0;
  return bytes;
}

void multiply_batch(Stream& stream, const Input& input, std::span<const ProductTask> tasks,
                    const Slots& slots, std::byte* scratch) {
  TERND_CHECK(tasks.size() <= kMaxTasks);
  const Preparation prepared = prepare(stream, input, tasks, slots, scratch);
  for (const ProductTask& task : tasks) {
    if (!is_first(tasks, task, launch_alike)) continue;
    const auto form = std::ranges::find_if(prepared.forms, [&](const Form& candidate) {
      return candidate == form_of(task, candidate.activations);
    });
    BatchProducts products{form->activations, input.width, slots};
    for (const ProductTask& other : tasks) {
      if (launch_alike(task, other)) products.tasks[products.task_count++] = other;
    }
    if (!task.codec.is_quantized()) {
      (task.has_terms ? multiply_half_tiles : multiply_float_tiles)(stream, products);
    } else if (!try_split_tiles(stream, products)) {
      multiply_integer_tiles(stream, products);
    }
  }
}

}  // namespace ternd::cuda
