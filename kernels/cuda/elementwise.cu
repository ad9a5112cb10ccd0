#include "kernels/cuda/elementwise.h"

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

  bool operator==(const Angles&) const = default;
};

__global__ void __launch_bounds__(kThreads) write_angles(const __grid_constant__ Angles p) {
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

  bool operator==(const Part&) const = default;
};

__global__ void __launch_bounds__(kThreads) place_part(const __grid_constant__ Part p) {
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

struct Gating {
  float* values;
  const float* gates;
  int width;
  int gate_width;

  bool operator==(const Gating&) const = default;
};

__global__ void __launch_bounds__(kThreads) apply_gates(const __grid_constant__ Gating p) {
  const int k = own_column();
  if (k >= p.width) return;
  const float gate = p.gates[own_row() * p.gate_width + (p.gate_width > 1 ? k : 0)];
  p.values[own_row() * p.width + k] *= sigmoid(gate);
}

struct Gather {
  const float* from;
  const int32_t* rows;
  float* to;
  int width;

  bool operator==(const Gather&) const = default;
};

__global__ void __launch_bounds__(kThreads) copy_rows(const __grid_constant__ Gather p) {
  const int k = own_column();
  if (k < p.width) p.to[own_row() * p.width + k] = p.from[int64_t{p.rows[own_row()]} * p.width + k];
}

struct Ends {
  const uint32_t* from;
  uint32_t* to;
};

struct Copy {
  const Ends* ends;
  int64_t words;

  bool operator==(const Copy&) const = default;
};

__global__ void __launch_bounds__(kThreads) copy_staged(const __grid_constant__ Copy p) {
  const int64_t word = int64_t{blockIdx.x} * kThreads + thread_index();
  if (word < p.words) p.ends->to[word] = p.ends->from[word];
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

void gate_with_sigmoid(Stream& stream, Rows values, Rows gates) {
  launch(stream, apply_gates, each_value(values.count, values.width),
         {address(values), address(gates), values.width, gates.width});
}

void gather_rows(Stream& stream, Rows from, const int32_t* rows, Rows to) {
  launch(stream, copy_rows, each_value(to.count, to.width),
         {address(from), rows, address(to), to.width});
}

void copy_words(Stream& stream, Buffer from, Buffer to, int64_t bytes) {
  const Ends ends[] = {{address<uint32_t>(from), address<uint32_t>(to)}};
  const int64_t words = bytes / int64_t{sizeof(uint32_t)};
  launch(stream, copy_staged,
         {.blocks = {static_cast<int>(divide_up<int64_t>(words, kThreads))}, .threads = kThreads},
         {stream.stage<Ends>(ends), words});
}

}  // namespace ternd::cuda
