#include <algorithm>

#include "kernels/check.h"
#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/products.h"
#include "kernels/cuda/product/routing.cuh"
#include "kernels/cuda/product/vector_product.h"
#include "kernels/cuda/product/weights.cuh"

namespace ternd::cuda {
namespace {

constexpr int kMixThreads = 256;
constexpr int kRouteWarps = 4;

// Up to this many tokens are routed by the block that sorts them, which is quicker than a launch of
// their own.
constexpr int kFewTokens = 8;

struct Sorting {
  Routing routing;
  int tokens = 0;
  int tile_tokens = 0;
  int tile_count = 0;
  TokenTile* tiles = nullptr;
  int32_t* slots = nullptr;  // of each choice
  LaunchClock* clock = nullptr;

  bool operator==(const Sorting&) const = default;
};

// One warp chooses and weighs a token's experts.
__device__ __forceinline__ void route_token(const Routing& routing, int token) {
  ExpertChoice* choices = routing.choices + token * routing.used;
  choose_experts(routing, routing.logits + int64_t{token} * routing.count, choices);
  weigh_choices(routing, choices, choices);
}

__global__ void __launch_bounds__(kRouteWarps* kWarpLanes)
    route_tokens(const __grid_constant__ Sorting p) {
  const LaunchScope scope(p.clock);
  const int token = static_cast<int>(blockIdx.x) * kRouteWarps + warp_index();
  if (token < p.tokens) route_token(p.routing, token);
}

// The sum of the values of the lanes before this one.
__device__ __forceinline__ int sum_before(int value) {
  int sum = value;
#pragma unroll
  for (int distance = 1; distance < kWarpLanes; distance *= 2) {
    const int other = __shfl_up_sync(kAllLanes, sum, distance);
    if (lane_index() >= distance) sum += other;
  }
  return sum - value;
}

// One warp turns each expert's number of tokens into its first slot, and lists its tiles.
__device__ __forceinline__ void list_tiles(const Sorting& p, int* counts) {
  const int share = divide_up(p.routing.count, kWarpLanes);
  const int first = lane_index() * share;
  const int end = min(first + share, p.routing.count);
  int own_slots = 0;
  int own_tiles = 0;
  for (int expert = first; expert < end; ++expert) {
    own_slots += counts[expert];
    own_tiles += divide_up(counts[expert], p.tile_tokens);
  }
  int slot = sum_before(own_slots);
  int tile = sum_before(own_tiles);
  for (int expert = first; expert < end; ++expert) {
    const int count = counts[expert];
    for (int done = 0; done < count; done += p.tile_tokens) {
      p.tiles[tile++] = {expert, slot + done, min(p.tile_tokens, count - done)};
    }
    counts[expert] = slot;
    slot += count;
  }
  for (tile = warp_sum(own_tiles) + lane_index(); tile < p.tile_count; tile += kWarpLanes) {
    p.tiles[tile] = {};
  }
}

// One block sorts the tokens' choices by expert. Their order within an expert
// varies from run to run, and no result depends on it.
__global__ void __launch_bounds__(kMaxThreads) sort_choices(const __grid_constant__ Sorting p) {
  const LaunchScope scope(p.clock);
  const Routing& routing = p.routing;
  const auto threads = static_cast<int>(blockDim.x);
  const int choices = p.tokens * routing.used;
  int* counts = pointer_to<int>(dynamic_shared());
  for (int expert = thread_index(); expert < routing.count; expert += threads) counts[expert] = 0;
  if (p.tokens <= kFewTokens && warp_index() < p.tokens) route_token(routing, warp_index());
  __syncthreads();
  for (int i = thread_index(); i < choices; i += threads) {
    p.slots[i] = atomicAdd(&counts[routing.choices[i].expert], 1);
  }
  __syncthreads();
  if (warp_index() == 0) list_tiles(p, counts);
  __syncthreads();
  for (int i = thread_index(); i < choices; i += threads) {
    p.slots[i] += counts[routing.choices[i].expert];
  }
}

struct WeightedSum {
  Routing routing;
  const int32_t* slots = nullptr;
  const float* results = nullptr;  // of each slot
  Output output;
  LaunchClock* clock = nullptr;

  bool operator==(const WeightedSum&) const = default;
};

// The grid is [part of a row][token].
__global__ void __launch_bounds__(kMixThreads) mix_results(const __grid_constant__ WeightedSum p) {
  const LaunchScope scope(p.clock);
  const auto token = static_cast<int>(blockIdx.x);
  const int column = static_cast<int>(blockIdx.y) * kMixThreads + thread_index();
  const int64_t width = p.output.width;
  if (column >= width) return;
  const Destination destination(p.output, token, column);
  float sum = 0;
#pragma unroll 8
  for (int i = token * p.routing.used; i < (token + 1) * p.routing.used; ++i) {
    const float result = p.results[p.slots[i] * width + column];
    sum = add_choice(p.routing, i, p.output.width, column, result, sum);
  }
  destination.write(p.output, sum);
}

// Hands out scratch memory, aligned for any load.
class ScratchAllocator {
 public:
  static constexpr int64_t kAlignment = 256;

  explicit ScratchAllocator(std::byte* first) : next_(first) {}

  template <typename T>
  T* take(int64_t count) {
    std::byte* taken = next_;
    next_ += round_up(count * int64_t{sizeof(T)}, kAlignment);
    return reinterpret_cast<T*>(taken);
  }

 private:
  std::byte* next_;
};

// Gives what ProductTask::places takes, for one of the matrices.
const int64_t* stage_places(Stream& stream, std::span<const ExpertPlace> places,
                            const Matrix& matrix, Buffer ExpertPlace::*part) {
  if (places.empty()) return nullptr;
  const auto staged = stream.stage_array<int64_t>(places.size());
  std::ranges::transform(places, staged.host, [&](const ExpertPlace& place) {
    return reinterpret_cast<intptr_t>(address(place.*part)) -
           reinterpret_cast<intptr_t>(address(matrix.buffer));
  });
  return staged.device;
}

class Mixture {
 public:
  Mixture(Stream& stream, const Experts& experts)
      : stream_(stream),
        experts_(experts),
        width_(experts.down.rows / experts.count),
        hidden_width_(experts.down.columns),
        gate_places_(stage_places(stream, experts.places, experts.gate, &ExpertPlace::gate)),
        up_places_(stage_places(stream, experts.places, experts.up, &ExpertPlace::up)),
        down_places_(stage_places(stream, experts.places, experts.down, &ExpertPlace::down)) {}

  // Runs one token in two launches. Returns false, and does nothing, if the experts do not allow
  // it.
  bool try_add_token(const Input& input, const float* logits, float* output) const {
    const int values = experts_.used * hidden_width_;
    ScratchAllocator scratch(stream_.scratch(experts_.used * int64_t{sizeof(ExpertChoice)} +
                                             ScratchAllocator::kAlignment +
                                             values * int64_t{sizeof(float)}));
    const Routing chosen = make_routing(nullptr, scratch.take<ExpertChoice>(experts_.used));
    const Routing choosing = make_routing(logits, chosen.choices);
    auto* hidden = scratch.take<float>(values);
    const Input hidden_input{hidden, experts_.used, hidden_width_};
    const GatedTasks gated = gated_tasks(hidden, values);
    const ProductTask down = down_task({output, width_, nullptr, Combine::kAdd});
    if (gated.count > 1 || !down.codec.is_quantized() ||
        !fits_vector_product(stream_.device(), input, gated.tasks[0], choosing) ||
        !fits_vector_product(stream_.device(), hidden_input, down, chosen)) {
      return false;
    }
    multiply_vector(stream_, input, {gated.begin(), 1}, choosing);
    multiply_vector(stream_, hidden_input, {&down, 1}, chosen);
    return true;
  }

  // Runs the tokens in as few passes as the scratch memory allows.
  void add_tokens(Input input, const float* logits, float* output) const {
    const int64_t token_bytes = experts_.used * choice_bytes();
    const int64_t most = std::max<int64_t>((Stream::kScratchBytes - kPadding) / token_bytes, 1);
    const int pass_tokens =
        divide_up(input.count, static_cast<int>(divide_up<int64_t>(input.count, most)));
    for (int left = input.count; left > 0; left -= input.count) {
      input.count = std::min(left, pass_tokens);
      add_pass(input, logits, output,
               ScratchAllocator(stream_.scratch(input.count * token_bytes + kPadding)));
      input.rows += int64_t{input.count} * input.width;
      logits += int64_t{input.count} * experts_.count;
      output += int64_t{input.count} * width_;
    }
  }

 private:
  static constexpr int64_t kPadding = 6 * ScratchAllocator::kAlignment;

  Routing make_routing(const float* logits, ExpertChoice* choices) const {
    return {logits,
            choices,
            experts_.count,
            experts_.used,
            floats_of(experts_.scales),
            floats_of(experts_.down_biases)};
  }

  GatedTasks gated_tasks(float* hidden, int width) const {
    GatedTasks gated =
        make_gated_tasks(stream_.device(), experts_.gate, experts_.up,
                         {hidden, width, floats_of(experts_.up_biases), Combine::kReplace,
                          experts_.gating, floats_of(experts_.gate_biases)});
    gated.tasks[0].places = gate_places_;
    (gated.count == 1 ? gated.tasks[0].up_places : gated.tasks[1].places) = up_places_;
    return gated;
  }

  ProductTask down_task(const Output& output) const {
    ProductTask task = make_task(stream_.device(), experts_.down, output);
    task.places = down_places_;
    return task;
  }

  int64_t activation_bytes() const {
    const auto bytes = [&](const Matrix& matrix) {
      const ProductTask task = make_task(stream_.device(), matrix, {});
      return slot_bytes({.width = matrix.columns}, {&task, 1});
    };
    return std::max({bytes(experts_.gate), bytes(experts_.up), bytes(experts_.down)});
  }

  int64_t choice_bytes() const {
    return int64_t{sizeof(ExpertChoice) + sizeof(TokenTile) + sizeof(int32_t)} +
           activation_bytes() + (hidden_width_ + width_) * int64_t{sizeof(float)};
  }

  Slots sort(const Routing& routing, int tokens, ScratchAllocator& scratch) const {
    const int count = tokens * experts_.used;
    const int busy_experts = std::min(count, experts_.count);
    // Tiles are for twice the mean, since most of a prompt's tokens go to its busier experts.
    const int tile_tokens = choose_tile_tokens(stream_, std::min(2 * count / busy_experts, tokens),
                                               int64_t{busy_experts} * 2 * hidden_width_);
    const int tile_count = busy_experts + (count - busy_experts) / tile_tokens;
    const Sorting p{routing,
                    tokens,
                    tile_tokens,
                    tile_count,
                    scratch.take<TokenTile>(tile_count),
                    scratch.take<int32_t>(count)};
    if (tokens > kFewTokens) {
      launch(stream_, route_tokens, {{divide_up(tokens, kRouteWarps)}, kRouteWarps * kWarpLanes},
             p);
    }
    const int threads = std::min(tokens * kWarpLanes, kMaxThreads);
    launch(stream_, sort_choices, {{}, threads, experts_.count * int{sizeof(int)}}, p);
    return {count, tile_tokens, tile_count, p.tiles, p.slots};
  }

  void add_pass(const Input& input, const float* logits, float* output,
                ScratchAllocator scratch) const {
    const int64_t count = input.count * experts_.used;
    const Routing routing = make_routing(logits, scratch.take<ExpertChoice>(count));
    const Slots slots = sort(routing, input.count, scratch);
    auto* activations = scratch.take<std::byte>(count * activation_bytes());
    auto* hidden = scratch.take<float>(count * hidden_width_);
    auto* results = scratch.take<float>(count * width_);

    for (const ProductTask& task : gated_tasks(hidden, hidden_width_)) {
      multiply_batch(stream_, input, {&task, 1}, slots, activations);
    }
    const ProductTask down = down_task({results, width_});
    multiply_batch(stream_, {hidden, slots.count, hidden_width_}, {&down, 1},
                   {slots.count, slots.tile_tokens, slots.tile_count, slots.tiles}, activations);
    launch(stream_, mix_results, {{input.count, divide_up(width_, kMixThreads)}, kMixThreads},
           {routing, slots.of_rows, results, {output, width_, nullptr, Combine::kAdd}});
  }

  Stream& stream_;
  const Experts& experts_;
  const int width_;
  const int hidden_width_;
  const int64_t* gate_places_;
  const int64_t* up_places_;
  const int64_t* down_places_;
};

}  // namespace

void add_experts(Stream& stream, const ProductInput& input, const Experts& experts,
                 Rows router_logits, Rows output) {
  TERND_CHECK(router_logits.width == experts.count && experts.used <= experts.count);
  TERND_CHECK(output.width % kPanelRows == 0 && experts.down.columns % kPanelRows == 0);
  if (output.count == 0) return;
  const Mixture mixture(stream, experts);
  const Input rows = make_input(input);
  if (rows.count == 1 && mixture.try_add_token(rows, address(router_logits), address(output)))
    return;
  mixture.add_tokens(rows, address(router_logits), address(output));
}

}  // namespace ternd::cuda
