#include <algorithm>
#include <utility>

#include "kernels/check.h"
#include "kernels/cuda/product/integer_tile.cuh"

// A block has one tile of tokens, and each of its warps has panels of its own, whose whole rows it
// walks in the scalar kernel's order. Where the panels are few, see split_tiles.cu.
namespace ternd::cuda {
namespace {

constexpr int kWidestTile = 64;

struct TileShape {
  Layout layout;
  int tokens = 0;

  // These two are what the registers allow.
  constexpr int most_warps() const { return tokens == 32 && layout.sub_scale_bits > 0 ? 6 : 8; }
  constexpr int resident_blocks() const { return tokens == kWidestTile ? 1 : 2; }

  // These are for each warp.
  constexpr int panels() const { return tokens == kWidestTile && is_plain(layout) ? 2 : 1; }
  constexpr int rows() const { return panels() * kPanelRows; }
  constexpr int result_stride() const { return rows() + 4; }
  constexpr int result_bytes() const { return tokens * result_stride() * 4; }

  // A stage is [piece][token], then [warp][panel][record].
  constexpr int pieces() const {
    return tokens < kWidestTile || layout.block_weights > kPieceColumns ? 2 : 1;
  }
  constexpr int stage_blocks() const { return pieces() * kPieceColumns / layout.block_weights; }
  constexpr int token_bytes() const { return pieces() * tokens * kPieceBytes; }
  constexpr int panel_bytes() const { return stage_blocks() * layout.record_bytes(); }
  constexpr int stage_bytes(int warps) const {
    return token_bytes() + warps * panels() * panel_bytes();
  }
};

template <int kIndex, int kTokens>
constexpr TileShape kShape{kLayout<kIndex>, kTokens};

// A warp's place. Gate and up go to neighbouring warps.
struct WarpWork {
  const ProductTask& task;
  TokenTile tile;
  bool is_up;
  int first_panel;
};

__device__ __forceinline__ WarpWork find_work(const BatchProducts& p, int panels) {
  const auto block = static_cast<int>(blockIdx.x);
  int row_block = block / p.slots.tile_count;
  const ProductTask& task = p.find_task(row_block);
  const int warp = row_block * warp_count() + warp_index();
  const bool is_gated = task.up != nullptr;
  return {task, p.slots.tile(block % p.slots.tile_count), is_gated && warp % 2 == 1,
          (is_gated ? warp / 2 : warp) * panels};
}

// Copies the operands into the ring, stage after stage.
template <int kIndex, int kTokens>
class StageLoader {
 public:
  __device__ __forceinline__ StageLoader(const IntegerProducts& p, const WarpWork& work)
      : tokens_(&read_as<uint4>(p.activations + int64_t{work.tile.first} * kPieceBytes)),
        piece_vectors_(p.slots.count * (kPieceBytes / 16)),
        tile_vectors_(work.tile.count * (kPieceBytes / 16)) {
    constexpr TileShape shape = kShape<kIndex, kTokens>;
    bytes_left_ = p.columns / shape.layout.block_weights * shape.layout.record_bytes();
    const int panels = work.task.output.panels();
    const std::byte* matrix =
        work.task.of_expert(work.tile.expert, int64_t{panels} * bytes_left_, work.is_up);
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
      // A warp beyond the last panel repeats it, and writes nothing.
      const int64_t panel = min(work.first_panel + i, panels - 1);
      weights_[i] = &read_as<uint4>(matrix + panel * bytes_left_) + lane_index();
    }
  }

  __device__ __forceinline__ void load_next(std::byte* stage) {
    if (bytes_left_ > 0) {
      copy_weights(stage);
      copy_tokens(pointer_to<uint4>(stage));
    }
    end_copy_group();
  }

 private:
  static constexpr int kPanels = kShape<kIndex, kTokens>.panels();

  __device__ __forceinline__ void copy_weights(std::byte* stage) {
    constexpr TileShape shape = kShape<kIndex, kTokens>;
    constexpr int kVectors = shape.panel_bytes() / 16;
    uint4* to = pointer_to<uint4>(stage + shape.stage_bytes(warp_index())) + lane_index();
    const int own_vectors = min(bytes_left_ / 16, kVectors) - lane_index();
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
#pragma unroll
      for (int at = 0; at < kVectors; at += kWarpLanes) {
        if (at < own_vectors) start_copy(to + i * kVectors + at, weights_[i] + at);
      }
      weights_[i] += kVectors;
    }
    bytes_left_ -= shape.panel_bytes();
  }

  __device__ __forceinline__ void copy_tokens(uint4* to) {
    constexpr int kPieces = kShape<kIndex, kTokens>.pieces();
#pragma unroll 1
    for (int at = thread_index(); at < tile_vectors_; at += static_cast<int>(blockDim.x)) {
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        start_copy(to + piece * (kTokens * kPieceBytes / 16) + at,
                   tokens_ + piece * piece_vectors_ + at);
      }
    }
    tokens_ += kPieces * piece_vectors_;
  }

  const uint4* weights_[kPanels];
  const uint4* tokens_;
  int piece_vectors_;
  int tile_vectors_;
  int bytes_left_;  // of a panel
};

// Zeroes the places of a tile's missing tokens, which are multiplied too.
__device__ __forceinline__ void clear_missing(const TileShape& shape, int tokens, int stages) {
  const int piece_vectors = shape.tokens * kPieceBytes / 16;
#pragma unroll 1
  for (int at = tokens * kPieceBytes / 16 + thread_index(); at < piece_vectors;
       at += static_cast<int>(blockDim.x)) {
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage) {
      auto* to = pointer_to<uint4>(dynamic_shared() + stage * shape.stage_bytes(warp_count()));
      to[at] = make_uint4(0, 0, 0, 0);
      if (shape.pieces() == 2) to[piece_vectors + at] = make_uint4(0, 0, 0, 0);
    }
  }
}

// Writes out the results that every warp has left in shared memory. The warps of gate and up take
// tokens in turn.
__device__ __forceinline__ void write_results(const TileShape& shape, const WarpWork& work) {
  const int warps = work.task.up != nullptr ? 2 : 1;
  const int warp_floats = shape.result_bytes() / 4;
  const int row = lane_index() % shape.rows();
  const int column = work.first_panel * kPanelRows + row;
  const Output output = work.task.output;
  if (column >= output.width) return;
  const float* results = pointer_to<float>(dynamic_shared()) +
                         (warp_index() - (work.is_up ? 1 : 0)) * warp_floats + row;
  const int first = (lane_index() + (work.is_up ? kWarpLanes : 0)) / shape.rows();
  const int step = warps * kWarpLanes / shape.rows();
  // Several results are written at once, since each may wait for the value that it adds to.
  constexpr int kTogether = 4;
#pragma unroll 1
  for (int token = first; token < work.tile.count; token += kTogether * step) {
    Destination destinations[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const int own = token + i * step;
      if (own >= work.tile.count) break;
      destinations[i] = {output, work.tile.first + own, column, work.tile.expert};
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const int own = token + i * step;
      if (own >= work.tile.count) break;
      const float* sum = results + own * shape.result_stride();
      warps == 2 ? destinations[i].write_gated(output, *sum, sum[warp_floats])
                 : destinations[i].write(output, *sum);
    }
  }
}

// The grid is [block of rows][tile], so that blocks with the same weights run together.
template <int kIndex, int kTokens>
__global__ void __launch_bounds__((kShape<kIndex, kTokens>.most_warps() * kWarpLanes),
                                  (kShape<kIndex, kTokens>.resident_blocks()))
    multiply_integers(const __grid_constant__ IntegerProducts p) {
  constexpr TileShape shape = kShape<kIndex, kTokens>;
  constexpr int kBlockWeights = shape.layout.block_weights;
  // A narrow tile has too little in one block to hide its latencies.
  [[maybe_unused]] constexpr int kUnrolled = kTokens > 16               ? 1
                                             : shape.stage_blocks() < 4 ? shape.stage_blocks()
                                                                        : 4;
  const LaunchScope scope(p.clock);
  const WarpWork work = find_work(p, shape.panels());
  if (work.tile.count == 0) return;

  std::byte* ring = dynamic_shared();
  const int stage_bytes = shape.stage_bytes(warp_count());
  const int ring_bytes = p.stages * stage_bytes;
  StageLoader<kIndex, kTokens> loader(p, work);
  int vacant = 0;
#pragma unroll 1
  for (; vacant < ring_bytes - stage_bytes; vacant += stage_bytes) loader.load_next(ring + vacant);
  clear_missing(shape, work.tile.count, p.stages);

  IntegerTile<kIndex, shape.panels(), kTokens> tile;
#pragma unroll 1
  for (int left = p.columns / kBlockWeights; left > 0; left -= shape.stage_blocks()) {
    await_oldest_stage(p.stages);
    __syncthreads();
    loader.load_next(ring + vacant);
    vacant = vacant + stage_bytes == ring_bytes ? 0 : vacant + stage_bytes;
    const std::byte* stage = ring + vacant;
    const std::byte* records = stage + shape.stage_bytes(warp_index());
    const int blocks = min(left, shape.stage_blocks());
#pragma unroll kUnrolled
    for (int b = 0; b < blocks; ++b) {
      tile.add_block(p.tasks[0], records + b * shape.layout.record_bytes(), shape.panel_bytes(),
                     stage, b * kBlockWeights);
    }
  }

  __syncthreads();
  tile.store(pointer_to<float>(ring + warp_index() * shape.result_bytes()), shape.result_stride());
  __syncthreads();
  write_results(shape, work);
}

template <int kTokens, int... kIndices>
IntegerKernel find_kernel(int layout_index, std::integer_sequence<int, kIndices...> /*all*/) {
  const IntegerKernel kernels[] = {multiply_integers<kIndices, kTokens>...};
  return kernels[layout_index];
}

IntegerKernel find_kernel(int layout_index, int tokens) {
  constexpr auto kAll = std::make_integer_sequence<int, kLayoutCount>();
  if (tokens == 8) return find_kernel<8>(layout_index, kAll);
  if (tokens == 16) return find_kernel<16>(layout_index, kAll);
  if (tokens == 32) return find_kernel<32>(layout_index, kAll);
  return find_kernel<kWidestTile>(layout_index, kAll);
}

// Returns the number of blocks.
int divide_rows(BatchProducts& p, const TileShape& shape, int warps) {
  int row_blocks = 0;
  for (int i = 0; i < p.task_count; ++i) {
    const int task_warps = divide_up(p.tasks[i].output.panels(), shape.panels());
    row_blocks += p.row_blocks[i] =
        divide_up(task_warps, p.tasks[i].up != nullptr ? warps / 2 : warps);
  }
  return row_blocks * p.slots.tile_count;
}

int shared_bytes(const TileShape& shape, int warps, int stages) {
  return std::max(stages * shape.stage_bytes(warps), warps * shape.result_bytes());
}

// The busiest multiprocessor decides the time, and a block's copy of its tokens costs about as much
// as one more warp.
int choose_warps(Stream& stream, BatchProducts& p, const TileShape& shape) {
  const Gpu& device = stream.device();
  const std::optional<int> chosen = stream.tuned(KnobId::kTileWarps);
  int best = 0;
  int least_cost = INT32_MAX;
  for (int warps = shape.most_warps(); warps >= 2; --warps) {
    if (p.tasks[0].up != nullptr && warps % 2 != 0) continue;
    if (shared_bytes(shape, warps, 2) > device.shared_bytes) continue;
    if (chosen && warps <= std::max(*chosen, 2)) return warps;
    // Where arithmetic is the limit, a multiprocessor's four schedulers need equal shares.
    if (shape.tokens == kWidestTile && shape.most_warps() % warps != 0) continue;
    const int cost = divide_up(divide_rows(p, shape, warps), device.multiprocessors) * (warps + 1);
    if (cost >= least_cost) continue;
    best = warps;
    least_cost = cost;
  }
  TERND_CHECK(best > 0);
  return best;
}

}  // namespace

int choose_tile_tokens(Stream& stream, int tokens, int64_t rows) {
  // A tile wider than the tokens need, or less than a quarter of them, is never the fastest.
  const int whole = std::min(token_class(std::max(tokens, 2)), kWidestTile);
  if (const std::optional<int> chosen = whole > 8 ? stream.tuned(KnobId::kTileTokens) : 8) {
    return std::clamp(*chosen, std::min(token_class(tokens), 2 * kWidestTile) / 4, whole);
  }
  if (whole < kWidestTile) return whole;
  const Gpu& device = stream.device();
  // Few tokens in the widest tile must still give most schedulers a warp.
  const int64_t warps = rows / (2 * kPanelRows) * divide_up(tokens, kWidestTile);
  return tokens > 3 * kWidestTile || warps >= 3 * device.multiprocessors ? kWidestTile : 32;
}

void multiply_integer_tiles(Stream& stream, BatchProducts products) {
  const Codec& codec = products.tasks[0].codec;
  const TileShape shape{codec.layout, products.slots.tile_tokens};
  const int warps = choose_warps(stream, products, shape);
  const int blocks = divide_rows(products, shape, warps);
  const int stages = choose_stages(
      stream, {.stage_bytes = shape.stage_bytes(warps),
               .stages = divide_up(products.columns, shape.pieces() * kPieceColumns),
               .blocks = blocks,
               .most_resident = shape.resident_blocks() * shape.most_warps() / warps});
  launch(stream, find_kernel(codec.layout_index, shape.tokens),
         {{blocks}, warps * kWarpLanes, shared_bytes(shape, warps, stages)}, {products, stages});
}

}  // namespace ternd::cuda
