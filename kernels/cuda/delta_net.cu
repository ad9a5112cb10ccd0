#include "kernels/cuda/delta_net.h"

#include <vector>

#include "kernels/check.h"
#include "kernels/cuda/delta_net_heads.cuh"

// A block takes one strip of the columns of one value head of one run, and holds it in registers
// from the first token to the last. For short runs it also convolves its inputs, and the last block
// of a head normalises the outputs. For a prompt, those run across tokens in launches of their own.
namespace ternd::cuda {
namespace delta {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpLanes;
constexpr int kStretchTokens = 16;
constexpr int kMostArrivals = 1 << 18;

// A thread has one column of the state, and one quad in every kRowLanes of its rows.
constexpr int kRowLanes = 8;
constexpr int kOwnQuads = kHeadQuads / kRowLanes;
constexpr int kStripQuads = kStateStripColumns / 4;
static_assert(kThreads == kRowLanes * kStateStripColumns);

struct Stretch {
  float4 inputs[kStretchTokens][kParts][kHeadQuads];
  alignas(16) float outputs[kStretchTokens][kStateStripColumns];
  float decays[kStretchTokens];
  float betas[kStretchTokens];
};

class StripBlock {
 public:
  __device__ __forceinline__ StripBlock(const Layer& p, Stretch& stretch)
      : p_(p), sequence_{p, p.runs[blockIdx.y]}, stretch_(stretch) {}

  __device__ __forceinline__ void run() {
    // In memory, the threads' quads lie side by side.
    float4* stored = sequence_.block(static_cast<int>(blockIdx.x)) + thread_index();
#pragma unroll
    for (int i = 0; i < kOwnQuads; ++i)
      state_[i] = sequence_.is_new ? splat(0) : stored[i * kThreads];

#pragma unroll 1
    for (int first = 0; first < rows(); first += kStretchTokens) {
      const int tokens = rows() - first < kStretchTokens ? rows() - first : kStretchTokens;
      read_inputs(first, tokens);
      __syncthreads();
#pragma unroll 1
      for (int slot = 0; slot < tokens; ++slot) apply(slot);
      __syncthreads();
      if (p_.output != nullptr) write_outputs(first, tokens);
    }

    if (!sequence_.run.is_tentative) {
#pragma unroll
      for (int i = 0; i < kOwnQuads; ++i) stored[i * kThreads] = state_[i];
    } else if (p_.recorded_mixed != nullptr) {
      record_inputs();
    }
    if (is_last_to_arrive(arrivals() + value_head(), kStateStrips)) finish_head();
  }

 private:
  __device__ static int value_head() { return static_cast<int>(blockIdx.x) / kStateStrips; }
  __device__ static int strip() { return static_cast<int>(blockIdx.x) % kStateStrips; }
  __device__ int rows() const { return sequence_.run.rows; }
  __device__ int key_head() const { return value_head() % p_.layout.key_heads; }

  // The head that a part is read from, numbered among the query, key and value heads together.
  // Value heads are tiled over the key heads.
  __device__ int source(int part) const {
    return part * p_.layout.key_heads + (part == kValue ? value_head() : key_head());
  }

  __device__ int64_t scalar_at(int row) const {
    return int64_t{row} * p_.layout.value_heads + value_head();
  }

  __device__ int32_t* arrivals() const {
    return p_.arrivals + blockIdx.y * (p_.layout.value_heads + p_.layout.key_heads);
  }

  // The last warp computes the decays and betas, since a decoded token leaves it nothing else to
  // do.
  __device__ __forceinline__ void read_inputs(int first, int tokens) const {
    if (warp_index() == kWarps - 1 && lane_index() < tokens) {
      const int64_t at = scalar_at(sequence_.run.first_row + first + lane_index());
      const float x = p_.alphas[at] + p_.decay_biases[value_head()];
      stretch_.betas[lane_index()] = sigmoid(p_.betas[at]);
      stretch_.decays[lane_index()] =
          expf(p_.decay_rates[value_head()] * (x > 20 ? x : log1pf(expf(x))));
    }
#pragma unroll 1
    for (int item = warp_index(); item < tokens * kParts; item += kWarps) {
      const int token = first + item / kParts;
      const int head = source(item % kParts);
      float4* to = &stretch_.inputs[item / kParts][item % kParts][lane_index()];
      if (p_.convolved == nullptr) {
        *to = sequence_.convolve(token, head);
      } else {
        start_copy(reinterpret_cast<uint4*>(to),
                   reinterpret_cast<const uint4*>(p_.convolved + sequence_.mixed_at(token, head)));
      }
    }
    end_copy_group();
    await_copies<0>();
  }

  // reference::delta_rule, for this thread's column.
  __device__ __forceinline__ void apply(int slot) {
    const int row_lane = thread_index() % kRowLanes;
    const int column = thread_index() / kRowLanes;
    const auto add_products = [](float4 a, float4 b, float sum) {
      return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
    };
    const auto& inputs = stretch_.inputs[slot];
    float4 keys[kOwnQuads];
    float recalled = 0;
#pragma unroll
    for (int i = 0; i < kOwnQuads; ++i) {
      keys[i] = inputs[kKey][i * kRowLanes + row_lane];
      recalled = add_products(state_[i], keys[i], recalled);
    }
    const float decay = stretch_.decays[slot];
    const float value =
        reinterpret_cast<const float*>(inputs[kValue])[strip() * kStateStripColumns + column];
    const float delta = stretch_.betas[slot] * fmaf(-decay, warp_sum<kRowLanes>(recalled), value);
    float output = 0;
#pragma unroll
    for (int i = 0; i < kOwnQuads; ++i) {
      state_[i] = each([=](float key, float old) { return fmaf(key, delta, decay * old); }, keys[i],
                       state_[i]);
      output = add_products(state_[i], inputs[kQuery][i * kRowLanes + row_lane], output);
    }
    output = warp_sum<kRowLanes>(output);
    if (row_lane == 0) stretch_.outputs[slot][column] = output;
  }

  // No thread overwrites these outputs before the next barrier.
  __device__ __forceinline__ void write_outputs(int first, int tokens) const {
    const int slot = thread_index() / kStripQuads;
    if (slot >= tokens) return;
    const int quad = thread_index() % kStripQuads;
    p_.output[scalar_at(sequence_.run.first_row + first + slot) * kHeadQuads +
              strip() * kStripQuads + quad] =
        reinterpret_cast<const float4*>(stretch_.outputs[slot])[quad];
  }

  // A head's four strips record its query, its key, its value and its scalars. Only the first value
  // head of a key head records the query and the key.
  __device__ __forceinline__ void record_inputs() const {
    static_assert(kStateStrips == kParts + 1);
    const Batch::Run& run = sequence_.run;
    if (strip() < kValue && value_head() != key_head()) return;
#pragma unroll 1
    for (int token = warp_index(); token < run.rows; token += kWarps) {
      if (strip() < kParts) {
        const int head = source(strip());
        p_.recorded_mixed[quad_at(run.first_tentative + token, head, p_.layout.mixed_heads())] =
            p_.mixed[sequence_.mixed_at(token, head)];
      } else if (lane_index() == 0) {
        const int64_t to = scalar_at(run.first_tentative + token);
        p_.recorded_alphas[to] = p_.alphas[scalar_at(run.first_row + token)];
        p_.recorded_betas[to] = p_.betas[scalar_at(run.first_row + token)];
      }
    }
  }

  // A history is replaced once every block that reads it is done.
  __device__ __forceinline__ void finish_head() const {
    if (p_.output != nullptr && p_.convolved == nullptr) {
#pragma unroll 1
      for (int token = warp_index(); token < rows(); token += kWarps) {
        normalise_output(p_, sequence_.run.first_row + token, value_head());
      }
    }
    if (sequence_.run.is_tentative) return;
    if (warp_index() == kWarps - 1) sequence_.store_history(source(kValue));
    const StateLayout& layout = p_.layout;
    const int sharers = divide_up(layout.value_heads - key_head(), layout.key_heads);
    if (is_last_to_arrive(arrivals() + layout.value_heads + key_head(), sharers) &&
        warp_index() < kValue) {
      sequence_.store_history(source(warp_index()));
    }
  }

  const Layer& p_;
  const Sequence sequence_;
  Stretch& stretch_;
  float4 state_[kOwnQuads];
};

// The grid is [run][value head][strip].
__global__ void __launch_bounds__(kThreads, 3)
    advance_strips(const __grid_constant__ Large<Layer> p) {
  TERND_SHARED(Stretch, stretch);
  const LaunchScope scope(p.clock);
  StripBlock(p, stretch).run();
}

// The last run that starts at or before the row. In a replay, the row may be beyond its end.
__device__ __forceinline__ Batch::Run find_run(const Layer& p, int row) {
  int first = 0;
  for (int end = p.run_count; end - first > 1;) {
    const int middle = (first + end) / 2;
    (p.runs[middle].first_row <= row ? first : end) = middle;
  }
  return p.runs[first];
}

// The grid of the next two kernels is [kWarps heads][row].
__device__ __forceinline__ int own_head() {
  return static_cast<int>(blockIdx.y) * kWarps + warp_index();
}

__global__ void __launch_bounds__(kThreads) convolve_rows(const __grid_constant__ Large<Layer> p) {
  const LaunchScope scope(p.clock);
  const auto row = static_cast<int>(blockIdx.x);
  const Sequence sequence{p, find_run(p, row)};
  const int token = row - sequence.run.first_row;
  if (token >= sequence.run.rows || own_head() >= p.layout.mixed_heads()) return;
  p.convolved[sequence.mixed_at(token, own_head())] = sequence.convolve(token, own_head());
}

__global__ void __launch_bounds__(kThreads) normalise_rows(const __grid_constant__ Large<Layer> p) {
  const LaunchScope scope(p.clock);
  if (own_head() < p.layout.value_heads) {
    normalise_output(p, static_cast<int>(blockIdx.x), own_head());
  }
}

}  // namespace
}  // namespace delta

DeltaNet::DeltaNet(Stream& stream) : stream_(stream) {
  const std::vector<std::byte> zeros(delta::kMostArrivals * sizeof(int32_t));
  arrivals_ = reinterpret_cast<int32_t*>(stream.allocate(std::ssize(zeros)));
  stream.upload(zeros, arrivals_);
}

void DeltaNet::advance(const Step& step, int most_rows, const DeltaNetInput& input,
                       const DeltaNetWeights& weights, const StateLayer& state,
                       std::optional<Rows> output) {
  using namespace delta;
  const StateLayout& layout = state.layout;
  TERND_CHECK(step.run_count * (layout.value_heads + layout.key_heads) <= kMostArrivals);
  const int estimate = most_rows > kStretchTokens ? 3 : 1;
  const bool is_apart =
      most_rows > 1 && stream_.tuned(KnobId::kDeltaNetLaunches).value_or(estimate) > 1;
  const DeltaNetRecord record = input.record.value_or(DeltaNetRecord{});
  const Layer layer{
      .runs = step.runs,
      .positions = step.positions,
      .pages = step.pages,
      .run_count = step.run_count,
      .mixed = address<float4>(input.mixed.buffer),
      .convolved =
          is_apart ? reinterpret_cast<float4*>(stream_.scratch(input.mixed.bytes())) : nullptr,
      .gates = address<float4>(input.gates.buffer),
      .alphas = address(input.alphas),
      .betas = address(input.betas),
      .output = output ? address<float4>(output->buffer) : nullptr,
      .recorded_mixed = address<float4>(record.mixed.buffer),
      .recorded_alphas = address(record.alphas),
      .recorded_betas = address(record.betas),
      .convolution = address<float4>(weights.convolution),
      .decay_rates = address<float>(weights.decay_rates),
      .decay_biases = address<float>(weights.decay_biases),
      .norm = address<float4>(weights.norm.weights),
      .pool = address(state.pool),
      .arrivals = arrivals_,
      .page_stride = state.page_stride,
      .blocks_per_page = static_cast<int>(state.page_stride / kStateBlockBytes),
      .first_block = state.first_block,
      .layout = layout,
      .epsilon = weights.norm.epsilon};
  const auto each_head = [&](int heads) {
    return Geometry{{step.row_count, divide_up(heads, kWarps)}, kThreads};
  };
  if (is_apart) launch(stream_, convolve_rows, each_head(layout.mixed_heads()), layer);
  launch(stream_, advance_strips, {{layout.strip_blocks(), step.run_count}, kThreads}, layer);
  if (is_apart && output) launch(stream_, normalise_rows, each_head(layout.value_heads), layer);
}

}  // namespace ternd::cuda
