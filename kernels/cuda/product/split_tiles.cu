#include <algorithm>
#include <utility>

#include "kernels/cuda/product/integer_tile.cuh"

// Products of up to 16 tokens whose panels are too few to keep the device busy with a warp each.
// Here kWays warps share a panel. Each computes the dot products of its part of a stage, and then
// all their threads add those up, one result to a thread and in the scalar kernel's order.
namespace ternd::cuda {
namespace {

constexpr int kWays = 4;
constexpr int kPanelThreads = kWays * kWarpLanes;
constexpr int kMostPanels = 4;  // in a block

// Shared memory is the dot products as [panel][block][fragment][thread], and then a ring of stages.
// A stage is [piece][token], then [panel][record].
struct SplitShape {
  Layout layout;
  int tokens = 0;

  constexpr int fragments() const { return tokens / 8; }
  constexpr int stage_blocks() const { return kWays * layout.turn_blocks(); }
  constexpr int pieces() const { return stage_blocks() * layout.block_weights / kPieceColumns; }
  constexpr int piece_bytes() const { return tokens * kPieceBytes; }
  constexpr int panel_bytes() const { return stage_blocks() * layout.record_bytes(); }
  constexpr int stage_bytes(int panels) const {
    return pieces() * piece_bytes() + panels * panel_bytes();
  }
  constexpr int dot_bytes(int panels) const {
    return panels * stage_blocks() * fragments() * kPanelThreads * 4;
  }
  constexpr int shared_bytes(int panels, int stages) const {
    return dot_bytes(panels) + stages * stage_bytes(panels);
  }
};

// Gate and up go to neighbouring panels of the block.
template <int kIndex, int kTokens>
class SplitBlock {
 public:
  __device__ __forceinline__ SplitBlock(const IntegerProducts& p, const TilePart& part)
      : p_(p), part_(part) {}

  __device__ __forceinline__ void run() {
    constexpr SplitShape shape{kLayout<kIndex>, kTokens};
    const int stage_count = divide_up(row_blocks(), shape.stage_blocks());
#pragma unroll 1
    for (int stage = 0; stage < p_.stages - 1; ++stage) load(stage, stage);
    clear_missing_tokens();
    int place = p_.stages - 1;
#pragma unroll 1
    for (int stage = 0; stage < stage_count; ++stage) {
      await_oldest_stage(p_.stages);
      __syncthreads();
      load(stage + p_.stages - 1, place);
      place = place + 1 == p_.stages ? 0 : place + 1;
      const int blocks = min(row_blocks() - stage * shape.stage_blocks(), shape.stage_blocks());
      compute_dots(ring(place), blocks);
      __syncthreads();
      add_dots(ring(place), blocks);
    }
    write_results();
  }

 private:
  static constexpr int kFragments = kTokens / 8;

  __device__ __forceinline__ static int panels() { return warp_count() / kWays; }
  __device__ __forceinline__ static int own_panel() { return thread_index() / kPanelThreads; }
  __device__ __forceinline__ static int member() { return thread_index() % kPanelThreads; }
  __device__ __forceinline__ bool is_gated() const { return part_.task.up != nullptr; }
  __device__ __forceinline__ int row_blocks() const {
    constexpr int kBlockWeights = kLayout<kIndex>.block_weights;
    return p_.columns / kBlockWeights;
  }
  __device__ __forceinline__ int output_panel() const {
    const int panel = part_.row_block * panels() + own_panel();
    return is_gated() ? panel / 2 : panel;
  }

  __device__ __forceinline__ static std::byte* ring(int place) {
    constexpr SplitShape shape{kLayout<kIndex>, kTokens};
    return dynamic_shared() + shape.shared_bytes(panels(), place);
  }

  __device__ __forceinline__ static float* dots(int panel) {
    constexpr SplitShape shape{kLayout<kIndex>, kTokens};
    return pointer_to<float>(dynamic_shared() + shape.dot_bytes(panel));
  }

  // A panel beyond the last repeats it, and writes nothing.
  __device__ __forceinline__ void load(int stage, int place) const {
    constexpr SplitShape shape{kLayout<kIndex>, kTokens};
    constexpr int kRecordBytes = shape.layout.record_bytes();
    const int first = stage * shape.stage_blocks();
    const int blocks = min(row_blocks() - first, shape.stage_blocks());
    const int all_panels = part_.task.output.panels();
    const int64_t panel = min(output_panel(), all_panels - 1);
    const std::byte* matrix =
        part_.task.of_expert(part_.expert, int64_t{all_panels} * row_blocks() * kRecordBytes,
                             is_gated() && own_panel() % 2 == 1);
    auto* records = pointer_to<uint4>(ring(place) + shape.stage_bytes(own_panel()));
#pragma unroll 1
    for (int at = member(); at < blocks * (kRecordBytes / 16); at += kPanelThreads) {
      start_copy(records + at,
                 &read_as<uint4>(matrix + (panel * row_blocks() + first) * kRecordBytes) + at);
    }
#pragma unroll 1
    for (int piece = warp_index(); piece * kPieceColumns < blocks * shape.layout.block_weights;
         piece += warp_count()) {
      const int64_t slot =
          int64_t{stage * shape.pieces() + piece} * p_.slots.count + part_.first_slot;
#pragma unroll 1
      for (int at = lane_index(); at < part_.tokens * (kPieceBytes / 16); at += kWarpLanes) {
        start_copy(pointer_to<uint4>(ring(place) + piece * shape.piece_bytes()) + at,
                   &read_as<uint4>(p_.activations + slot * kPieceBytes) + at);
      }
    }
    end_copy_group();
  }

  // The places of missing tokens are multiplied too, so they must hold zeros.
  __device__ __forceinline__ void clear_missing_tokens() const {
    constexpr SplitShape shape{kLayout<kIndex>, kTokens};
#pragma unroll 1
    for (int i = warp_index(); i < p_.stages * shape.pieces(); i += warp_count()) {
      auto* piece =
          pointer_to<uint4>(ring(i / shape.pieces()) + i % shape.pieces() * shape.piece_bytes());
#pragma unroll 1
      for (int at = part_.tokens * (kPieceBytes / 16) + lane_index(); at < shape.piece_bytes() / 16;
           at += kWarpLanes) {
        piece[at] = make_uint4(0, 0, 0, 0);
      }
    }
  }

  __device__ __forceinline__ void compute_dots(const std::byte* stage, int blocks) const {
    constexpr SplitShape shape{kLayout<kIndex>, kTokens};
    const std::byte* records = stage + shape.stage_bytes(own_panel());
#pragma unroll
    for (int turn = 0; turn < shape.layout.turn_blocks(); ++turn) {
      const int b = turn * kWays + warp_index() % kWays;
      if (b >= blocks) break;
      auto* to = reinterpret_cast<float4*>(dots(own_panel()) + b * kFragments * kPanelThreads);
      IntegerTile<kIndex, 1, kTokens>::visit_dots(
          p_.tasks[0], records + b * shape.layout.record_bytes(), 0, stage,
          b * shape.layout.block_weights, [&](int /*panel*/, int n, const float(&four)[4]) {
            to[n * kWarpLanes + lane_index()] = make_float4(four[0], four[1], four[2], four[3]);
          });
    }
  }

  // A member's result is value `member` % 4 of lane `member` / 4, in each fragment.
  __device__ __forceinline__ static int own_token() { return member() / 4 % 4 * 2 + member() % 2; }
  __device__ __forceinline__ static int own_row() { return member() / 16 + member() % 4 / 2 * 8; }

  __device__ __forceinline__ void add_dots(const std::byte* stage, int blocks) {
    constexpr SplitShape shape{kLayout<kIndex>, kTokens};
    const float* own = dots(own_panel()) + member();
    const std::byte* scales = stage + own_token() * kPieceBytes;
#pragma unroll
    for (int b = 0; b < shape.stage_blocks(); ++b) {
      if (b >= blocks) break;
#pragma unroll
      for (int n = 0; n < kFragments; ++n) {
        const int offset = scale_offset(kTokens, b * shape.layout.block_weights);
        sums_[n] = fmaf(own[(b * kFragments + n) * kPanelThreads],
                        read_as<float>(scales + offset + 8 * n * kPieceBytes), sums_[n]);
      }
    }
  }

  // The results pass through shared memory as [token][row], in place of the dot products.
  __device__ __forceinline__ void write_results() const {
    __syncthreads();
#pragma unroll
    for (int n = 0; n < kFragments; ++n) {
      dots(own_panel())[(8 * n + own_token()) * kPanelRows + own_row()] = sums_[n];
    }
    __syncthreads();
    const Output& output = part_.task.output;
    const int column = output_panel() * kPanelRows + member() % kPanelRows;
    if (column >= output.width || (is_gated() && own_panel() % 2 == 1)) return;
#pragma unroll
    for (int at = member(); at < kTokens * kPanelRows; at += kPanelThreads) {
      if (at / kPanelRows >= part_.tokens) break;
      const float sum = dots(own_panel())[at];
      const Destination to(output, part_.first_slot + at / kPanelRows, column, part_.expert);
      is_gated() ? to.write_gated(output, sum, dots(own_panel() + 1)[at]) : to.write(output, sum);
    }
  }

  const IntegerProducts& p_;
  const TilePart& part_;
  float sums_[kFragments] = {};
};

template <int kIndex, int kTokens>
__global__ void __launch_bounds__(kMostPanels* kPanelThreads, 1)
    multiply_split(const __grid_constant__ IntegerProducts p) {
  const LaunchScope scope(p.clock);
  const TilePart part = p.find_part(static_cast<int>(blockIdx.x), kTokens);
  if (part.tokens > 0) SplitBlock<kIndex, kTokens>(p, part).run();
}

template <int kTokens, int... kIndices>
IntegerKernel find_kernel(int layout_index, std::integer_sequence<int, kIndices...> /*all*/) {
  const IntegerKernel kernels[] = {multiply_split<kIndices, kTokens>...};
  return kernels[layout_index];
}

// A block takes as many panels as fit and still leave most multiprocessors a block, since its
// panels share one copy of the tokens. Gives 0 if none fit.
int choose_panels(Stream& stream, const BatchProducts& p, const SplitShape& shape) {
  const Gpu& device = stream.device();
  const int least = p.tasks[0].up != nullptr ? 2 : 1;
  const int estimate = p.panel_count() * 8 / (7 * device.multiprocessors);
  const int wanted = stream.tuned(KnobId::kTileWarps).value_or(estimate);
  for (int panels = kMostPanels; panels >= least; panels /= 2) {
    const bool fits = shape.shared_bytes(panels, 2) <= device.shared_bytes;
    if (fits && panels <= std::max(wanted, least)) return panels;
  }
  return 0;
}

}  // namespace

bool try_split_tiles(Stream& stream, BatchProducts products) {
  // About as many warps as hide the latency of each other's shared memory and mma.
  constexpr int kEnoughWarps = 12;
  const Gpu& device = stream.device();
  const Codec& codec = products.tasks[0].codec;
  const SplitShape shape{codec.layout, products.slots.tile_tokens};
  const bool has_few = products.panel_count() < kEnoughWarps * device.multiprocessors;
  if (shape.tokens > 16 || stream.tuned(KnobId::kTileSplit).value_or(has_few) == 0) return false;
  const int panels = choose_panels(stream, products, shape);
  if (panels == 0) return false;

  const int rows = panels * kPanelRows / (products.tasks[0].up != nullptr ? 2 : 1);
  const int blocks = products.divide_into_parts(rows, shape.tokens);
  const int stages =
      choose_stages(stream, {.fixed_bytes = shape.dot_bytes(panels),
                             .stage_bytes = shape.stage_bytes(panels),
                             .stages = divide_up(products.columns, shape.pieces() * kPieceColumns),
                             .blocks = blocks,
                             .most_resident = kMostPanels / panels});
  constexpr auto kAll = std::make_integer_sequence<int, kLayoutCount>();
  launch(stream,
         shape.tokens == 8 ? find_kernel<8>(codec.layout_index, kAll)
                           : find_kernel<16>(codec.layout_index, kAll),
         {{blocks}, panels * kPanelThreads, shape.shared_bytes(panels, stages)},
         {products, stages});
  return true;
}

}  // namespace ternd::cuda
