#pragma once

#include <array>

#include "kernels/cuda/product/block_dots.cuh"
#include "kernels/cuda/product/half_dots.cuh"
#include "kernels/cuda/product/prefetch.cuh"
#include "kernels/cuda/product/routing.cuh"
#include "kernels/cuda/product/vector_product.h"

// One block for each multiprocessor owns a run of a task's output panels. It asks L2 for its first
// weights, and prepares the input in shared memory while they arrive. Then it works in rounds: all
// its threads compute the dot products of blocks, in any order, and one thread for each row adds
// them in the scalar kernel's order. Last, it asks L2 for the next product's weights.
namespace ternd::cuda {

// An output panel has sources: its own weights, gate and up, or one for each chosen expert. A row
// of floats without terms counts as a panel.
struct VectorTask : ProductTask {
  int64_t panel_bytes = 0;
  int panel_sources = 0;
  int row_blocks = 0;  // of weights
  int dot_stride = 0;  // an odd number of quads, to spread the banks

  int first_block = 0;
  int blocks = 0;
  int block_panels = 0;
  int longer_blocks = 0;  // the first have one panel more
  int round_panels = 0;
  int prefetch_bytes = 0;  // of each source
  int fetched_bytes = 0;   // of each source, by the launch before
  int turns = 0;           // these three are a Walk's
  int source_step = 0;
  int turn_step = 0;

  // Offsets in shared memory, which starts with the prepared input.
  int scales = 0;
  int choices = 0;
  int round = 0;  // the first panel of the round, and the end of the block's
  int codebook_copy = 0;
  int sources = 0;
  int work = 0;  // the exchange, and later the dot products

  bool operator==(const VectorTask&) const = default;
};

struct VectorProducts {
  Input input;
  Routing routing;
  std::array<VectorTask, kMaxTasks> tasks;
  NextWeights next;
  LaunchClock* clock = nullptr;

  bool operator==(const VectorProducts&) const = default;
};

// What one block of threads does.
class VectorBlock {
 public:
  __device__ __forceinline__ VectorBlock(const VectorProducts& p, const VectorTask& task)
      : p_(p), task_(task) {}

  __device__ __forceinline__ void run() const {
    const int index = static_cast<int>(blockIdx.x) - task_.first_block;
    const int first = index * task_.block_panels + min(index, task_.longer_blocks);
    const int end = first + task_.block_panels + (index < task_.longer_blocks ? 1 : 0);

    prefetch_vectors(index);
    // Until the launch before has ended, which experts are mixed is not known.
    if (p_.routing.used == 0) prefetch<false>(first, end, task_.fetched_bytes);
    const LaunchScope scope(p_.clock);
    copy_codebook();
    if (mixes()) prefetch<true>(first, end, 0);
    const bool is_router = routes() && warp_index() == warp_count() - 1;
    if (is_router) choose_experts(p_.routing, p_.routing.logits, shared_choices());
    prepare_input();
    await_copies<0>();
    __syncthreads();
    if (is_router && index == 0) weigh_choices(p_.routing, shared_choices(), p_.routing.choices);
    if (task_.codec.is_quantized()) {
      multiply_panels(first, end,
                      [&](int sources) { compute_dots(task_.codec, start_walk(sources)); });
    } else if (task_.has_terms) {
      multiply_panels(first, end, [&](int sources) { compute_half_dots(sources); });
    } else if (task_.codec.type == WeightType::kF32) {
      multiply_rows<WeightType::kF32>(first, end);
    } else if (task_.codec.type == WeightType::kF16) {
      multiply_rows<WeightType::kF16>(first, end);
    } else {
      multiply_rows<WeightType::kBF16>(first, end);
    }
    prefetch_runs(p_.next, static_cast<int>(blockIdx.x) * threads() + thread_index(),
                  static_cast<int>(gridDim.x) * threads());
  }

 private:
  __device__ __forceinline__ static int threads() { return static_cast<int>(blockDim.x); }

  template <typename T>
  __device__ __forceinline__ static T* shared(int offset) {
    return pointer_to<T>(dynamic_shared() + offset);
  }

  __device__ __forceinline__ bool routes() const { return p_.routing.logits != nullptr; }
  __device__ __forceinline__ bool mixes() const { return p_.routing.used > 0 && !routes(); }
  __device__ __forceinline__ ExpertChoice* shared_choices() const {
    return shared<ExpertChoice>(task_.choices);
  }
  __device__ __forceinline__ int scale_stride() const { return p_.input.segments() * kOctet; }

  // The panel of the experts' matrices that gives this one of the output.
  __device__ __forceinline__ int chosen_panel(int panel) const {
    const int expert_panels = task_.output.panels() / p_.routing.used;
    return shared_choices()[panel / expert_panels].expert * expert_panels + panel % expert_panels;
  }

  template <bool kMayRoute = true>
  __device__ __forceinline__ const std::byte* source_weights(int panel, int part) const {
    const bool is_up = task_.up != nullptr && part == 1;
    // Before the launch's wait, not even the list of the experts' places may be read.
    if (!kMayRoute) return (is_up ? task_.up : task_.weights) + panel * task_.panel_bytes;
    int expert = 0;
    int expert_panels = task_.output.panels();
    if (routes()) {
      expert_panels /= p_.routing.used;
      expert = shared_choices()[panel / expert_panels].expert;
      panel %= expert_panels;
    } else if (mixes()) {
      expert = p_.routing.choices[part].expert;
    }
    return task_.of_expert(expert, expert_panels * task_.panel_bytes, is_up) +
           panel * task_.panel_bytes;
  }

  // Prefetches the norm's weights and the signs, which the step's other weights have pushed out of
  // L2.
  __device__ __forceinline__ void prefetch_vectors(int block) const {
    const int column = (thread_index() * task_.blocks + block) * (kPrefetchStride / 4);
    if (column >= p_.input.width) return;
    if (p_.input.norm_weights != nullptr) prefetch_to_l2(p_.input.norm_weights + column);
    if (task_.basis.signs != nullptr && column % (kOctet * kPrefetchStride) == 0) {
      prefetch_to_l2(task_.basis.signs + column / kOctet);
    }
  }

  // Prefetches the start of these panels' weights. The last threads go first, having the least to
  // prepare.
  template <bool kMayRoute>
  __device__ __forceinline__ void prefetch(int first, int end, int skipped) const {
    // The count is unsigned, since the compiler would otherwise keep a 64-bit offset through all
    // the rounds.
    const auto bytes = static_cast<unsigned>(
        min(int64_t{skipped + task_.prefetch_bytes}, (end - first) * task_.panel_bytes));
#pragma unroll 1
    for (unsigned at = skipped + (blockDim.x - 1 - threadIdx.x) * kPrefetchStride; at < bytes;
         at += blockDim.x * kPrefetchStride) {
#pragma unroll 1
      for (int part = 0; part < task_.panel_sources; ++part) {
        prefetch_to_l2(source_weights<kMayRoute>(first, part) + at);
      }
    }
  }

  // Lanes that each want another entry are served much sooner by shared memory than by the cache.
  __device__ __forceinline__ void copy_codebook() const {
#pragma unroll 1
    for (int at = thread_index(); at < task_.codec.layout.codebook_bytes() / 16; at += threads()) {
      start_copy(shared<uint4>(task_.codebook_copy) + at, &read_as<uint4>(task_.codebook()) + at);
    }
    end_copy_group();
  }

  __device__ __forceinline__ void prepare_input() const {
    const Input& input = p_.input;
    auto* exchange = shared<float4>(task_.work);
    const float factor = row_factor(input, 0, exchange);
    const int octets = input.count * input.padded_width() / kOctet;
#pragma unroll 1
    for (int first = 0; first < octets; first += threads()) {
      const int index = first + thread_index();
      const int row = input.count == 1 ? 0 : index * kOctet / input.padded_width();
      const int column = index * kOctet - row * input.padded_width();
      const bool is_active = index < octets;
      const Octet octet =
          prepare_octet(input, task_.basis, input.rows + (is_active ? row * input.width : 0),
                        column, factor, is_active, exchange);
      if (!is_active) continue;
      const int group = task_.group();
      if (group == 0) {
        shared<float4>(0)[2 * index] = octet.quad(0);
        shared<float4>(0)[2 * index + 1] = octet.quad(1);
        continue;
      }
      if (task_.has_terms) {
        const int segment = column / kSegment;
        const float scale =
            write_terms(octet, task_.codec.type, shared<std::byte>(4 * kSegment * segment));
        if (lane_index() == 0) shared<float>(task_.scales)[segment] = scale;
        continue;
      }
      const QuantizedOctet quantized = quantize(octet, group);
      shared<uint2>(0)[index] = quantized.integers;
      if ((column & (group - 1)) == 0) {
        const int block = column >> (__ffs(group) - 1);
        shared<float>(task_.scales)[row * scale_stride() + block] = quantized.scale;
      }
    }
  }

  template <WeightType kType>
  __device__ __forceinline__ void multiply_rows(int first, int end) const {
    const int quads = divide_up(p_.input.width, kQuadWeights);
#pragma unroll 1
    for (int row = first + warp_index(); row < end; row += warp_count()) {
      const std::byte* weights = task_.weights + row * task_.panel_bytes;
      float sum = 0;
#pragma unroll 8
      for (int quad = lane_index(); quad < quads; quad += kWarpLanes) {
        sum = add_quad(read_quad<kType>(weights, quad), shared<float4>(0)[quad], sum);
      }
      sum = warp_sum(sum);
      if (lane_index() == 0) Destination(task_.output, 0, row).write(task_.output, sum);
    }
  }

  template <typename ComputeDots>
  __device__ __forceinline__ void multiply_panels(int first, int end,
                                                  const ComputeDots& compute) const {
#pragma unroll 1
    for (; first < end; first += task_.round_panels) {
      const int listed = min(task_.round_panels, end - first) * task_.panel_sources;
      list_sources(first, listed);
      // The widest layouts leave no registers for `first` and `end`, so they wait in shared memory.
      if (thread_index() == 0) *shared<int2>(task_.round) = make_int2(first, end);
      __syncthreads();
      compute(listed);
      first = shared<int2>(task_.round)->x;
      end = shared<int2>(task_.round)->y;
      const int panels = min(task_.round_panels, end - first);
      const int source_count = panels * task_.panel_sources;
      // Memory would otherwise be idle between the rounds.
      prefetch<true>(first + panels, end, 0);
      const int column = first * kPanelRows + thread_index();
      const bool writes = half_warp_index() < panels && column < task_.output.width;
      const Destination destination = writes ? find_destination(column) : Destination();
      __syncthreads();
      add_dots(source_count);
      __syncthreads();
      if (writes) write_sources(destination, column);
    }
  }

  __device__ __forceinline__ void compute_half_dots(int source_count) const {
    if (task_.codec.type == WeightType::kF16)
      return compute_half_dots<WeightType::kF16>(source_count);
    compute_half_dots<WeightType::kBF16>(source_count);
  }

  // The warps take the sources' segments in rotation. Every column of their products is the token.
  template <WeightType kType>
  __device__ __forceinline__ void compute_half_dots(int source_count) const {
    const int chunks = divide_up(p_.input.width, kHalfChunkColumns);
#pragma unroll 1
    for (int item = warp_index(); item < source_count * task_.row_blocks; item += warp_count()) {
      const int source = item / task_.row_blocks;
      const int segment = item % task_.row_blocks;
      HalfDots<kType, 1, 1> dots;
      dots.template compute<2>(
          shared<Source>(task_.sources)[source].weights + 2 * kSegment * segment,
          2 * p_.input.width, 0, min(chunks - segment * kSegmentChunks, kSegmentChunks),
          [&](int) { return shared<std::byte>(4 * kSegment * segment + term_offset()); });
      if (lane_index() % 4 != 0) continue;
      shared<float>(dots_offset(source, lane_index() / 4))[segment] = dots.dot(0, 0, 0);
      shared<float>(dots_offset(source, lane_index() / 4 + 8))[segment] = dots.dot(0, 0, 1);
    }
  }

  __device__ __forceinline__ Walk start_walk(int source_count) const {
    const int steps_back = static_cast<int>(blockDim.x / kPanelRows) - 1 - half_warp_index();
    return {shared<Source>(task_.sources),
            source_count,
            task_.turns,
            task_.source_step,
            task_.turn_step,
            task_.dot_stride,
            task_.codebook_copy,
            -1 - steps_back / task_.turns,
            task_.turns - 1 - steps_back % task_.turns};
  }

  __device__ __forceinline__ int input_row(int source) const {
    return mixes() ? source % task_.panel_sources : 0;
  }

  __device__ __forceinline__ int dots_offset(int source, int row) const {
    return task_.work + (source * kPanelRows + row) * task_.dot_stride * 4;
  }

  __device__ __forceinline__ void list_sources(int first, int count) const {
#pragma unroll 1
    for (int i = thread_index(); i < count; i += threads()) {
      const std::byte* weights =
          source_weights(first + i / task_.panel_sources, i % task_.panel_sources);
      shared<Source>(task_.sources)[i] = {weights, input_row(i) * p_.input.padded_width(),
                                          dots_offset(i, 0)};
    }
  }

  // Each row's sum takes the place of its first dot product.
  __device__ __forceinline__ void add_dots(int source_count) const {
#pragma unroll 1
    for (int i = thread_index(); i < source_count * kPanelRows; i += threads()) {
      auto* dots = shared<float>(dots_offset(0, i));
      const float* scales =
          shared<float>(task_.scales) + input_row(i / kPanelRows) * scale_stride();
      const int quads = task_.row_blocks / 4;
      float sum = 0;
#pragma unroll 4
      for (int quad = 0; quad < quads; ++quad) {
        sum = add_quad(reinterpret_cast<const float4*>(dots)[quad],
                       reinterpret_cast<const float4*>(scales)[quad], sum);
      }
#pragma unroll 1
      for (int b = 4 * quads; b < task_.row_blocks; ++b) sum = fmaf(dots[b], scales[b], sum);
      *dots = sum;
    }
  }

  __device__ __forceinline__ Destination find_destination(int column) const {
    const int row =
        routes() ? chosen_panel(column / kPanelRows) * kPanelRows + panel_row() : column;
    return {task_.output, task_.output.rows + column, row};
  }

  // Each half-warp has one of the round's panels.
  __device__ __forceinline__ void write_sources(const Destination& to, int column) const {
    const Output& output = task_.output;
    const auto source_sum = [&](int part) {
      return *shared<float>(
          dots_offset(half_warp_index() * task_.panel_sources + part, panel_row()));
    };
    if (task_.up != nullptr) return to.write_gated(output, source_sum(0), source_sum(1));
    if (!mixes()) return to.write(output, source_sum(0));
    float sum = 0;
#pragma unroll 4
    for (int part = 0; part < task_.panel_sources; ++part) {
      sum = add_choice(p_.routing, part, output.width, column, source_sum(part), sum);
    }
    to.write(output, sum);
  }

  const VectorProducts& p_;
  const VectorTask& task_;
};

}  // namespace ternd::cuda
