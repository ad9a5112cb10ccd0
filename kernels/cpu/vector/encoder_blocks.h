#pragma once

#include "kernels/cpu/encoder_kernels.h"
#include "kernels/cpu/vector/float_tile.h"

// Attention over thousands of keys, which pass in blocks under a running softmax. A lane owns a
// query, so the softmax needs no sum across lanes, keys and values need no transposing, and no
// query's result depends on its neighbours. A "line" is one float for each query of a tile.
namespace ternd::cpu::TERND_ISA {
namespace {

inline constexpr int kLineVectors = kParts * kTileStrips;
inline constexpr ptrdiff_t kLine = ptrdiff_t{kLineVectors} * kLanes;
static_assert(kTowerTileQueries % kLine == 0 && kTowerBlockKeys % kMaxTileRows == 0);

// One tile's part of the workspace.
struct QueryLines {
  QueryLines(float* first, ptrdiff_t size)
      : queries(first),
        sums(queries + size * kLine),
        maxima(sums + size * kLine),
        totals(maxima + kLine) {}

  float* queries;  // a line for each of the head's columns, as in `sums`
  float* sums;
  float* maxima;
  float* totals;
};

// Line r of `to` becomes the sum over k of factors[r * row_stride + k * depth_stride] times line k
// of `lines`. With `decays`, the sum starts from its old value times those.
template <int kRows>
TERND_INLINE void combine_lines(const float* factors, ptrdiff_t row_stride, ptrdiff_t depth_stride,
                                const float* lines, int depth, const Floats* decays, float* to) {
  Floats sums[kRows * kLineVectors];
  TERND_UNROLL
  for (int i = 0; i < kRows * kLineVectors; ++i) {
    sums[i] = decays != nullptr ? load(to + i * kLanes) * decays[i % kLineVectors] : Floats{};
  }
  for (int k = 0; k < depth; ++k, lines += kLine, factors += depth_stride) {
    Floats line[kLineVectors];
    TERND_UNROLL
    for (int v = 0; v < kLineVectors; ++v) line[v] = load(lines + v * kLanes);
    TERND_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats factor = splat(factors[row * row_stride]);
      TERND_UNROLL
      for (int v = 0; v < kLineVectors; ++v) {
        Floats& sum = sums[row * kLineVectors + v];
        sum = add_product(sum, line[v], factor);
      }
    }
  }
  TERND_UNROLL
  for (int i = 0; i < kRows * kLineVectors; ++i) store(to + i * kLanes, sums[i]);
}

// Turns scores into weights under the new maxima, and sets what the earlier sums are now worth.
TERND_INLINE void weigh_lines(float* scores, int keys, const QueryLines& tile, Floats* decays) {
  Floats maxima[kLineVectors];
  Floats totals[kLineVectors];
  for (int v = 0; v < kLineVectors; ++v) maxima[v] = load(tile.maxima + v * kLanes);
  for (const float* line = scores; line < scores + keys * kLine; line += kLine) {
    TERND_UNROLL
    for (int v = 0; v < kLineVectors; ++v) maxima[v] = greater(maxima[v], load(line + v * kLanes));
  }
  for (int v = 0; v < kLineVectors; ++v) {
    decays[v] = exponential(load(tile.maxima + v * kLanes) - maxima[v]);
    totals[v] = load(tile.totals + v * kLanes) * decays[v];
    store(tile.maxima + v * kLanes, maxima[v]);
  }
  for (float* line = scores; line < scores + keys * kLine; line += kLine) {
    TERND_UNROLL
    for (int v = 0; v < kLineVectors; ++v) {
      const Floats weights = exponential(load(line + v * kLanes) - maxima[v]);
      store(line + v * kLanes, weights);
      totals[v] += weights;
    }
  }
  for (int v = 0; v < kLineVectors; ++v) store(tile.totals + v * kLanes, totals[v]);
}

// Some of a head's keys and values, with no gaps between rows.
struct KeyBlock {
  float* keys;
  float* values;
  float* scores;
  int count;
};

// A head is a few cache lines of each row, too far apart for the processor to foresee. So each
// tile fetches some of the next block, a key at a time.
struct NextKeys {
  const reference::EncoderHead& head;
  int key;
  int end;

  TERND_INLINE void fetch(int count) {
    for (const int stop = smaller(key + count, end); key < stop; ++key) {
      for (int k = 0; k < head.size; k += kStripValues) {
        __builtin_prefetch(head.keys + key * head.stride + k, 0, 2);
        __builtin_prefetch(head.values + key * head.stride + k, 0, 2);
      }
    }
  }
};

inline void attend_to_block(const KeyBlock& block, int size, const QueryLines& tile,
                            NextKeys& next) {
  constexpr int kFewerRows = 4;
  for (ptrdiff_t key = 0; key < block.count; key += kMaxTileRows) {
    next.fetch(2);
    combine_lines<kMaxTileRows>(block.keys + key * size, size, 1, tile.queries, size, nullptr,
                                block.scores + key * kLine);
  }
  Floats decays[kLineVectors];
  weigh_lines(block.scores, block.count, tile, decays);
  // A multiple of 8 columns is some sixes and at most two fours.
  int column = 0;
  for (; size - column > 2 * kFewerRows || size - column == kMaxTileRows; column += kMaxTileRows) {
    next.fetch(2);
    combine_lines<kMaxTileRows>(block.values + column, 1, size, block.scores, block.count, decays,
                                tile.sums + column * kLine);
  }
  for (; column < size; column += kFewerRows) {
    combine_lines<kFewerRows>(block.values + column, 1, size, block.scores, block.count, decays,
                              tile.sums + column * kLine);
  }
}

// The last tile is filled up with queries of zeros. The last block's scores go on to a multiple of
// six keys, whatever lies there, and the extra ones are never read.
inline void attend_in_blocks(const reference::EncoderHead& head) {
  const ptrdiff_t size = head.size;
  KeyBlock block{head.workspace, head.workspace + kTowerBlockKeys * size,
                 head.workspace + 2 * size * kTowerBlockKeys, 0};
  float* const first_tile = block.scores + kTowerBlockKeys * kLine;
  const ptrdiff_t tile_floats = (2 * size + 2) * kLine;
  const ptrdiff_t tiles = (head.query_count + kLine - 1) / kLine;
  const auto tile = [&](ptrdiff_t index) {
    return QueryLines(first_tile + index * tile_floats, size);
  };

  std::memset(first_tile, 0, sizeof(float) * tiles * tile_floats);
  const float scale = 1 / __builtin_sqrtf(static_cast<float>(size));
  for (ptrdiff_t query = 0; query < head.query_count; ++query) {
    const QueryLines lines = tile(query / kLine);
    lines.maxima[query % kLine] = -__builtin_inff();
    for (ptrdiff_t k = 0; k < size; ++k) {
      lines.queries[k * kLine + query % kLine] = head.queries[query * head.stride + k] * scale;
    }
  }
  for (int first = 0; first < head.key_count; first += kTowerBlockKeys) {
    block.count = smaller(kTowerBlockKeys, head.key_count - first);
    for (ptrdiff_t key = 0; key < block.count; ++key) {
      const ptrdiff_t from = (first + key) * head.stride;
      std::memcpy(block.keys + key * size, head.keys + from, sizeof(float) * size);
      std::memcpy(block.values + key * size, head.values + from, sizeof(float) * size);
    }
    NextKeys next{head, first + block.count, smaller(first + 2 * kTowerBlockKeys, head.key_count)};
    for (ptrdiff_t index = 0; index < tiles; ++index) {
      attend_to_block(block, head.size, tile(index), next);
    }
  }
  for (ptrdiff_t query = 0; query < head.query_count; ++query) {
    const QueryLines lines = tile(query / kLine);
    const float share = 1 / lines.totals[query % kLine];
    for (ptrdiff_t k = 0; k < size; ++k) {
      head.outputs[query * head.stride + k] = lines.sums[k * kLine + query % kLine] * share;
    }
  }
}

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
