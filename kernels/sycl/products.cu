// Products of quantized weights. Each layout has kernels of its own, so a model compiles only those
// of its types. All of them add a row's blocks in column order, as the scalar kernel does.
#include <algorithm>
#include <utility>

#include "kernels/sycl/panel_dots.h"

namespace ternd::sycl {
namespace {

// The tokens that share one unpacking of the weights. More than eight would not fit in registers.
constexpr int kSplitTokens = 4;
constexpr int kTeamTokens = 8;
constexpr int kWidestTile = 64;

// `gate` is used only by a task with `up`.
__device__ void write_result(const TilePart& part, int slot, int panel, float gate, float sum) {
  const Output& output = part.task.output;
  const int row = panel * kPanelRows + team_lane();
  if (row >= output.width) return;
  const Destination destination(output, slot, row, part.expert);
  if (part.task.up != nullptr) return destination.write_gated(output, gate, sum);
  destination.write(output, sum);
}

// For few tokens, where memory is the limit. A group has one panel, whose blocks its teams take in
// turn, and then team t adds up those of token t. The grid is [panel][tile][part of it].
template <int kIndex, int kTokens>
__global__ void multiply_split(const BatchProducts& p) {
  constexpr int kRoundBlocks = 128 / kTokens;
  constexpr int kTurnBlocks = kTokens == 1 ? kLayout<kIndex>.turn_blocks() : 1;
  TERND_SHARED(float[kRoundBlocks][kTokens][kPanelRows], dots);
  TERND_SHARED(float[kRoundBlocks][kTokens], scales);
  const TilePart part = p.find_part(static_cast<int>(blockIdx.x), kTokens);
  if (part.tokens <= 0) return;
  const TokenInput input(p, part.first_slot, part.tokens);
  const int team = team_index();
  float gate = 0;
  float sum = 0;
#pragma unroll 1
  for (int side = 0; side < (part.task.up != nullptr ? 2 : 1); ++side) {
    const PanelDots<kIndex, kTokens> panel(p, part, part.row_block, side == 1);
    gate = std::exchange(sum, 0);
#pragma unroll 1
    for (int first = 0; first < panel.blocks(); first += kRoundBlocks) {
      const int count = min(kRoundBlocks, panel.blocks() - first);
#pragma unroll 1
      for (int turn = team * kTurnBlocks; turn < count; turn += team_count() * kTurnBlocks) {
#pragma unroll
        for (int i = 0; i < kTurnBlocks; ++i) {
          const int place = turn + i;
          panel.compute(first + place, input,
                        [&](int token, float dot) { dots[place][token][team_lane()] = dot; });
          const float scale = input.scale((first + place) * kLayout<kIndex>.block_weights);
          if (team_lane() < kTokens) scales[place][team_lane()] = scale;
        }
      }
      __syncthreads();
      for (int place = 0; team < kTokens && place < count; ++place) {
        sum = fmaf(dots[place][team][team_lane()], scales[place][team], sum);
      }
      __syncthreads();
    }
  }
  if (team < part.tokens) write_result(part, part.first_slot + team, part.row_block, gate, sum);
}

// The teams that one panel's tile of tokens takes.
constexpr int tile_teams(const BatchProducts& p) { return p.tile_parts(kTeamTokens); }

// For many tokens. A team has kTeamTokens of them against a whole panel, and the teams of a group
// share their loads through the cache. The grid is [block of panels][tile].
template <int kIndex>
__global__ void multiply_tiles(const BatchProducts& p) {
  const TilePart part = p.find_part(static_cast<int>(blockIdx.x), p.slots.tile_tokens);
  const int teams = tile_teams(p);
  const int skipped = team_index() % teams * kTeamTokens;
  const int tokens = min(part.tokens - skipped, kTeamTokens);
  const int index = part.row_block * (team_count() / teams) + team_index() / teams;
  if (tokens <= 0 || index >= part.task.output.panels()) return;
  const TokenInput input(p, part.first_slot + skipped, tokens);
  float gates[kTeamTokens];
  float sums[kTeamTokens] = {};
#pragma unroll 1
  for (int side = 0; side < (part.task.up != nullptr ? 2 : 1); ++side) {
    const PanelDots<kIndex, kTeamTokens> panel(p, part, index, side == 1);
#pragma unroll
    for (int token = 0; token < kTeamTokens; ++token) gates[token] = std::exchange(sums[token], 0);
#pragma unroll 1
    for (int block = 0; block < panel.blocks(); ++block) {
      const float scale = input.scale(block * kLayout<kIndex>.block_weights);
      panel.compute(block, input, [&](int token, float dot) {
        sums[token] = fmaf(dot, from_lane(scale, token), sums[token]);
      });
    }
  }
#pragma unroll 1
  for (int token = 0; token < tokens; ++token) {
    write_result(part, part.first_slot + skipped + token, index, take_first(gates),
                 take_first(sums));
  }
}

// `team_tokens` picks the kernel.
template <int kIndex>
void launch_layout(Stream& stream, const Geometry& geometry, const BatchProducts& p,
                   int team_tokens) {
  if (team_tokens == 1) return launch_teams(stream, (multiply_split<kIndex, 1>), geometry, p);
  if (team_tokens == kTeamTokens) return launch_teams(stream, multiply_tiles<kIndex>, geometry, p);
  launch_teams(stream, (multiply_split<kIndex, kSplitTokens>), geometry, p);
}

constexpr auto kLaunchers = []<int... kIndices>(std::integer_sequence<int, kIndices...>) {
  return std::array{&launch_layout<kIndices>...};
}
(std::make_integer_sequence<int, kLayoutCount>());

}  // namespace

int choose_tile_tokens(Stream& stream, int tokens, int64_t /*rows*/) {
  if (tokens <= kSplitTokens) return tokens == 1 ? 1 : kSplitTokens;
  if (tokens <= kTeamTokens) return kTeamTokens;
  return std::min(stream.tuned(KnobId::kTileTokens).value_or(kWidestTile / 2),
                  round_up(tokens, kTeamTokens));
}

bool try_split_tiles(Stream& stream, BatchProducts products) {
  constexpr int kMostTokens = 4 * kSplitTokens;
  const int tokens = std::min(products.slots.tile_tokens, products.slots.count);
  if (tokens > kSplitTokens &&
      (products.slots.count > kMostTokens || stream.tuned(KnobId::kTileSplit) == 0)) {
    return false;
  }
  const int team_tokens = tokens == 1 ? 1 : kSplitTokens;
  const int groups = products.divide_into_parts(kPanelRows, team_tokens);
  // The estimate gives a team to each of the card's threads. Two warps are a team for each token.
  const int estimate = std::min(divide_up(16 * stream.device().multiprocessors, groups), 8);
  const int warps = std::max(stream.tuned(KnobId::kTileWarps).value_or(estimate), 2);
  kLaunchers[products.tasks[0].codec.layout_index](stream, {{groups}, warps * kWarpLanes}, products,
                                                   team_tokens);
  return true;
}

void multiply_integer_tiles(Stream& stream, BatchProducts products) {
  const int panels = stream.tuned(KnobId::kTileWarps).value_or(4);
  const int groups = products.divide_into_parts(panels * kPanelRows, products.slots.tile_tokens);
  kLaunchers[products.tasks[0].codec.layout_index](
      stream, {{groups}, panels * tile_teams(products) * kTeamLanes}, products, kTeamTokens);
}

}  // namespace ternd::sycl
