#include "kernels/cuda/elementwise.h"

#include <algorithm>
#include <array>
#include <functional>

#include "kernels/check.h"
#include "kernels/cuda/block_reduce.cuh"
#include "kernels/cuda/gating.cuh"
#include "kernels/cuda/wide.cuh"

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
  const RopePosition* positions;
  const float* frequencies;
  const float* axes;  // or null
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
  const int axis = p.axes != nullptr ? static_cast<int>(p.axes[pair]) : 0;
  float sine = 0;
  float cosine = 0;
  sincospif(half_turns(p.positions[own_row()][axis], p.frequencies[pair]), &sine, &cosine);
  float* row = p.angles + own_row() * 2 * p.pairs;
  row[pair] = cosine * p.magnitude;
  row[p.pairs + pair] = sine * p.magnitude;
}

// A ProductInput without gates.
struct Term {
  const float* rows = nullptr;  // null if there is no such term
  const float* norm = nullptr;
  float epsilon = 0;

  bool operator==(const Term&) const = default;
};

struct RowSum {
  std::array<Term, 2> terms;
  float scale;
  float* to;
  int width;
  int output_width;
  LaunchClock* clock;

  bool operator==(const RowSum&) const = default;
};

// What the norm multiplies the block's row by. The whole block calls this.
__device__ __forceinline__ float norm_factor(const Term& term, int width, float* partial) {
  if (term.norm == nullptr) return 1;
  const float* row = term.rows + own_row() * width;
  float squares = 0;
#pragma unroll 4
  for (int k = thread_index(); k < width; k += kThreads) squares = fmaf(row[k], row[k], squares);
  squares = block_reduce<kThreads>(squares, partial, [](float a, float b) { return a + b; });
  return 1 / sqrtf(squares / static_cast<float>(width) + term.epsilon);
}

// The grid is [part of a row][row], with one part if there is a norm: its sum must have read the
// row before another block overwrites it.
__global__ void __launch_bounds__(kThreads) sum_terms(const __grid_constant__ RowSum p) {
  const LaunchScope scope(p.clock);
  TERND_SHARED(float[kThreads / kWarpLanes], partial);
  const float first_factor = norm_factor(p.terms[0], p.width, partial);
  const float second_factor = norm_factor(p.terms[1], p.width, partial);
  const auto value = [&](const Term& term, float factor, int k) {
    const float x = term.rows != nullptr ? term.rows[own_row() * p.width + k] : 0;
    return term.norm != nullptr ? x * factor * term.norm[k] : x;
  };
  // The output may be a term, so only reading several values first lets their loads overlap.
  constexpr int kTogether = 8;
  const int stride = static_cast<int>(gridDim.y) * kThreads;
#pragma unroll 1
  for (int first = own_column(); first < p.width; first += kTogether * stride) {
    float sums[kTogether] = {};
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const int k = first + i * stride;
      if (k >= p.width) break;
      sums[i] = value(p.terms[0], first_factor, k) + value(p.terms[1], second_factor, k);
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const int k = first + i * stride;
      if (k < p.width) p.to[own_row() * p.output_width + k] = sums[i] * p.scale;
    }
  }
}

// Writes `width` columns from `to` on, in each row of the output.
void launch_sum(Stream& stream, std::span<const ProductInput> parts, float scale, int width,
                float* to, Rows output) {
  RowSum p{{}, scale, to, width, output.width};
  TERND_CHECK(parts.size() <= p.terms.size());
  Geometry geometry = each_value(output.count, width);
  for (size_t i = 0; i < parts.size(); ++i) {
    p.terms[i].rows = address(parts[i].rows);
    if (!parts[i].norm) continue;
    p.terms[i].norm = address<float>(parts[i].norm->weights);
    p.terms[i].epsilon = parts[i].norm->epsilon;
    geometry.blocks.y = 1;
  }
  launch(stream, sum_terms, geometry, p);
}

struct MappedValues {
  const float* from;
  const float* factors;  // or null
  float* to;
  int width;
  int factor_width;
  float input_scale;
  float lowest;
  float highest;
  float scale;
  bool activates;
  Activation activation;
  LaunchClock* clock;

  bool operator==(const MappedValues&) const = default;
};

__global__ void __launch_bounds__(kThreads) map_each(const __grid_constant__ MappedValues p) {
  const LaunchScope scope(p.clock);
  const int k = own_column();
  if (k >= p.width) return;
  const float factor = p.factors != nullptr ? p.factors[own_row() * p.factor_width + k] : 1;
  const float x = clamp(p.input_scale * p.from[own_row() * p.width + k], p.lowest, p.highest);
  p.to[own_row() * p.width + k] = p.scale * (p.activates ? activate(p.activation, x) : x) * factor;
}

struct ConvolvedRuns {
  const Batch::Run* runs;
  const float* from;
  const float* base;
  const float* offsets;
  float* to;
  int width;
  int offset_width;
  int taps;
  int group;
  bool accumulate;
  LaunchClock* clock;

  bool operator==(const ConvolvedRuns&) const = default;
};

__global__ void __launch_bounds__(kThreads) convolve_each(const __grid_constant__ ConvolvedRuns p) {
  const LaunchScope scope(p.clock);
  const int k = own_column();
  if (k >= p.width) return;
  const Batch::Run* run = p.runs;
  while (run->first_row + run->rows <= own_row()) ++run;
  const int taps = min(p.taps, static_cast<int>(own_row()) - run->first_row + 1);
  const float* offsets = p.offsets + own_row() * p.offset_width;
  const int64_t at = own_row() * p.width + k;
  float sum = 0;
  for (int tap = 0; tap < taps; ++tap) {
    const int weight = tap * p.width + k;
    sum = fmaf(p.base[weight] + offsets[weight / p.group], p.from[at - tap * p.width], sum);
  }
  p.to[at] = p.accumulate ? p.to[at] + sum : sum;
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

void compute_angles(Stream& stream, const Step& step, const RopeFrequencies& rope, Rows angles) {
  const int pairs = angles.width / 2;
  launch(stream, write_angles, each_value(angles.count, pairs),
         {step.rope_positions, address<float>(rope.frequencies), floats_of(rope.axes),
          address(angles), pairs, rope.magnitude});
}

void concatenate(Stream& stream, std::span<const ProductInput> parts, Rows output) {
  float* to = address(output);
  for (const ProductInput& part : parts) {
    launch_sum(stream, {&part, 1}, 1, part.rows.width, to, output);
    to += part.rows.width;
  }
}

void add_rows(Stream& stream, std::span<const ProductInput> parts, float scale, Rows output) {
  launch_sum(stream, parts, scale, output.width, address(output), output);
}

void map_values(Stream& stream, Rows input, const ValueMap& map, Rows output) {
  launch(stream, map_each, each_value(output.count, output.width),
         {.from = address(input),
          .factors = map.factors ? address(*map.factors) + map.first_factor : nullptr,
          .to = address(output),
          .width = output.width,
          .factor_width = map.factors ? map.factors->width : 0,
          .input_scale = map.input_scale,
          .lowest = map.lowest,
          .highest = map.highest,
          .scale = map.scale,
          .activates = map.activation.has_value(),
          .activation = map.activation.value_or(Activation::kGelu)});
}

void convolve_runs(Stream& stream, const Step& step, Rows input, const RunConvolution& convolution,
                   Rows output) {
  TERND_CHECK(output.count == step.row_count && output.width % convolution.group == 0);
  launch(stream, convolve_each, each_value(output.count, output.width),
         {step.runs, address(input), address<float>(convolution.base),
          address(convolution.offsets) + convolution.first_offset, address(output), output.width,
          convolution.offsets.width, convolution.taps, convolution.group, convolution.accumulate});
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
