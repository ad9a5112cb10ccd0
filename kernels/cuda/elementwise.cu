#include "kernels/cuda/elementwise.h"

#include <algorithm>
#include <functional>
#include <numbers>

#include "kernels/cuda/block_reduce.cuh"
#include "kernels/cuda/device.cuh"

namespace ternd::cuda {
namespace {

constexpr int kThreads = 256;

// A thread for each value: blockIdx.x is the row.
Geometry each_value(int rows, int width) {
  return {.blocks = {rows, divide_up(width, kThreads)}, .threads = kThreads};
}

__device__ __forceinline__ int64_t own_row() { return blockIdx.x; }

__device__ __forceinline__ int own_column() {
  return static_cast<int>(blockIdx.y) * kThreads + thread_index();
}

struct Angles {
  const Position* positions;
  const float* frequencies;
  float* angles;
  int pairs;
  float magnitude;
  LaunchClock* clock;

  bool operator==(const Angles&) const = default;
};

__global__ void __launch_bounds__(kThreads) write_angles(const __grid_constant__ Angles p) {
  const LaunchScope scope(p.clock);
  const int pair = own_column();
  if (pair >= p.pairs) return;
  // Whole turns come off in double precision, since a float angle is coarse deep in a context.
  const double turns =
      p.positions[own_row()] * double{p.frequencies[pair]} * (std::numbers::inv_pi / 2);
  float sine = 0;
  float cosine = 0;
  sincospif(static_cast<float>(2 * (turns - rint(turns))), &sine, &cosine);
  float* row = p.angles + own_row() * 2 * p.pairs;
  row[pair] = cosine * p.magnitude;
  row[p.pairs + pair] = sine * p.magnitude;
}

struct Part {
  const float* from;
  const float* norm;  // or null
  float* to;
  int width;
  int output_width;
  float epsilon;
  LaunchClock* clock;

  bool operator==(const Part&) const = default;
};

__global__ void __launch_bounds__(kThreads) place_part(const __grid_constant__ Part p) {
  const LaunchScope scope(p.clock);
  __shared__ float partial[kThreads / kWarpLanes];
  const float* from = p.from + own_row() * p.width;
  float* to = p.to + own_row() * p.output_width;
  float squares = 0;
  for (int k = thread_index(); k < p.width; k += kThreads)
    squares = fmaf(from[k], from[k], squares);
  squares = block_reduce<kThreads>(squares, partial, [](float a, float b) { return a + b; });
  const float scale = 1 / sqrtf(squares / static_cast<float>(p.width) + p.epsilon);
  for (int k = thread_index(); k < p.width; k += kThreads) {
    to[k] = p.norm != nullptr ? from[k] * scale * p.norm[k] : from[k];
  }
}

struct Gather {
  const float* from;
  const int32_t* rows;
  float* to;
  int width;
  LaunchClock* clock;

  bool operator==(const Gather&) const = default;
};

__global__ void __launch_bounds__(kThreads) copy_rows(const __grid_constant__ Gather p) {
  const LaunchScope scope(p.clock);
  const int k = own_column();
  if (k < p.width) p.to[own_row() * p.width + k] = p.from[int64_t{p.rows[own_row()]} * p.width + k];
}

constexpr int kCopyBlocks = 16;  // for each range

struct Copies {
  const WordCopier::Range* ranges;
  LaunchClock* clock;

  bool operator==(const Copies&) const = default;
};

// The grid is [range][part of it].
__global__ void __launch_bounds__(kThreads) copy_ranges(const __grid_constant__ Copies p) {
  constexpr int kTogether = 4;
  constexpr int kStride = kCopyBlocks * kThreads;
  const LaunchScope scope(p.clock);
  const WordCopier::Range range = p.ranges[blockIdx.y];
  for (int64_t first = blockIdx.x * kThreads + thread_index(); first < range.words;
       first += kTogether * kStride) {
    uint32_t words[kTogether] = {};
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      if (first + i * kStride < range.words) words[i] = range.from[first + i * kStride];
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      if (first + i * kStride < range.words) range.to[first + i * kStride] = words[i];
    }
  }
}

bool overlap(const uint32_t* a, int64_t a_words, const uint32_t* b, int64_t b_words) {
  return std::less()(a, b + b_words) && std::less()(b, a + a_words);
}

bool depend(const WordCopier::Range& a, const WordCopier::Range& b) {
  return overlap(a.to, a.words, b.from, b.words) || overlap(a.from, a.words, b.to, b.words) ||
         overlap(a.to, a.words, b.to, b.words);
}

}  // namespace

void compute_angles(Stream& stream, const Position* positions, Buffer frequencies, float magnitude,
                    Rows angles) {
  const int pairs = angles.width / 2;
  launch(stream, write_angles, each_value(angles.count, pairs),
         {positions, address<float>(frequencies), address(angles), pairs, magnitude});
}

void concatenate(Stream& stream, std::span<const ProductInput> parts, Rows output) {
  float* to = address(output);
  for (const ProductInput& part : parts) {
    launch(stream, place_part, {.blocks = {output.count}, .threads = kThreads},
           {.from = address(part.rows),
            .norm = part.norm ? address<float>(part.norm->weights) : nullptr,
            .to = to,
            .width = part.rows.width,
            .output_width = output.width,
            .epsilon = part.norm ? part.norm->epsilon : 0});
    to += part.rows.width;
  }
}

void gather_rows(Stream& stream, Rows from, const int32_t* rows, Rows to) {
  launch(stream, copy_rows, each_value(to.count, to.width),
         {address(from), rows, address(to), to.width});
}

void WordCopier::copy(Buffer from, Buffer to, int64_t bytes) {
  const Range range{address<uint32_t>(from), address<uint32_t>(to),
                    bytes / int64_t{sizeof(uint32_t)}};
  const bool joins = launch_ == stream_.launch_count() && !stream_.program().launches().empty() &&
                     count_ < kMostRanges &&
                     std::none_of(ranges_, ranges_ + count_,
                                  [&](const Range& earlier) { return depend(earlier, range); });
  if (!joins) {
    const Stream::Staged<Range> table = stream_.stage_array<Range>(kMostRanges);
    std::fill_n(table.host, kMostRanges, Range{});
    launch(stream_, copy_ranges, {{kCopyBlocks, kMostRanges}, kThreads}, {table.device});
    ranges_ = table.host;
    count_ = 0;
    launch_ = stream_.launch_count();
  }
  ranges_[count_++] = range;
}

}  // namespace ternd::cuda
