#version 460
// A product of up to four tokens, which the memory's bandwidth limits. A team of 16 threads has a
// panel's rows, so its loads are 256 bytes in a row, and no sum crosses threads. The teams take the
// blocks in turn. The grid is [tile of tokens][kPanels panels].
#include "common.glsl"
#include "product.glsl"

layout(constant_id = 19) const int kPanels = 1;  // with kHasUp, one of each matrix
layout(constant_id = 20) const int kUnrolledSlices = 2;
layout(constant_id = 21) const int kRoundBlocks = 16;  // that shared memory holds at once

const int kTeams = kThreads / kPanelRows;
const int kSums = kTokens * kPanels;
const int kStepSlices = kSubSlices > 1 ? 2 : 1;

shared float dots[kRoundBlocks][kSums][kPanelRows];
// The round's activations. A spare slice keeps the blocks of two teams in different banks.
shared uvec4 inputs[kRoundBlocks][kTokens * kBlockSlices + 1];
shared int input_sums[kHasMin ? kRoundBlocks : 1][kTokens][kBlockSlices / 2];
shared float input_scales[kRoundBlocks][kTokens];

Address panels[kPanels];

void share_inputs(TokenTile tile, int first, int count) {
  [[dont_unroll]] for (int token = 0; token < kTokens; ++token) {
    const Address row = prepared_row(tile, token);
    for (int i = kThread; i < count * kBlockSlices; i += kThreads) {
      const int place = int(uint(i) / kBlockSlices);
      const int slice = i & kBlockSlices - 1;
      inputs[place][token * kBlockSlices + slice] = WordQuads(row).at[first * kBlockSlices + i];
      if (kHasMin && (slice & 1) == 0)
        input_sums[place][token][slice >> 1] = read_sums(row, first * kBlockSlices + i);
      if (slice == 0) input_scales[place][token] = read_input_scale(row, first + place);
    }
  }
}

void multiply_block(int index, int place) {
  const int row = kThread & kPanelRows - 1;
  Block blocks[kPanels];
  [[unroll]] for (int j = 0; j < kPanels; ++j) blocks[j] = open_block(panels[j], row, index);
  int products[kSums];
  int sums[kSums];
  int min_sums[kSums];
  float float_sums[kSums];
  [[unroll]] for (int i = 0; i < kSums; ++i) {
    products[i] = sums[i] = min_sums[i] = 0;
    float_sums[i] = 0;
  }
  [[dont_unroll]] for (int first = 0; first < kBlockSlices; first += kUnrolledSlices) {
    [[unroll]] for (int s = 0; s < kUnrolledSlices; ++s) {
      const int slice = kUnrolledSlices == kBlockSlices ? s : first + s;
      uvec4 operands[kPanels];
      [[unroll]] for (int j = 0; j < kPanels; ++j) {
        operands[j] = read_slice(blocks[j], slice, s, kUnrolledSlices);
      }
      const bool ends_step = (s + 1) % kStepSlices == 0;
      [[unroll]] for (int token = 0; token < kTokens; ++token) {
        const uvec4 values = inputs[place][token * kBlockSlices + slice];
        [[unroll]] for (int j = 0; j < kPanels; ++j) {
          const int i = token * kPanels + j;
          if (kIsFloat) {
            float_sums[i] =
                add_products(uintBitsToFloat(operands[j]), uintBitsToFloat(values), float_sums[i]);
          } else if (!kHasSubScales) {
            sums[i] = add_products(operands[j], values, sums[i]);
          } else {
            products[i] = add_products(operands[j], values, s % kStepSlices == 0 ? 0 : products[i]);
            if (ends_step) sums[i] += sub_scale(blocks[j], s) * products[i];
          }
          if (kHasMin && ends_step) {
            min_sums[i] +=
                sub_min(blocks[j], s) *
                activation_sum(input_sums[place][token][(first >> 1) + s / 2], s, kStepSlices);
          }
        }
      }
    }
    [[unroll]] for (int j = 0; j < kPanels; ++j) skip_factors(blocks[j], kUnrolledSlices);
  }
  [[unroll]] for (int j = 0; j < kPanels; ++j) {
    const vec2 factors = kIsFloat ? vec2(0) : read_factors(blocks[j]);
    [[unroll]] for (int i = j; i < kSums; i += kPanels) {
      dots[place][i][row] =
          kIsFloat ? float_sums[i] : block_dot(factors.x, factors.y, sums[i], min_sums[i]);
    }
  }
}

void main() {
  const TokenTile tile = own_tile();
  if (tile.slots == 0) return;
  share_codebook();
  const int first_panel = kHasUp ? kGroup.x : kGroup.x * kPanels;
  [[unroll]] for (int j = 0; j < kPanels; ++j) {
    panels[j] = own_panel(tile, kHasUp && j == 1, kHasUp ? first_panel : first_panel + j);
  }

  // Team t also adds up token t's blocks.
  const int team = kThread >> 4;
  const int row = kThread & kPanelRows - 1;
  vec2 totals = vec2(0);
  const int block_count = divide_up(slice_count(), kBlockSlices);
  for (int first = 0; first < block_count; first += kRoundBlocks) {
    const int count = min(kRoundBlocks, block_count - first);
    if (first > 0) barrier();
    share_inputs(tile, first, count);
    barrier();
    [[dont_unroll]] for (int place = team; place < count; place += kTeams)
        multiply_block(first + place, place);
    barrier();
    for (int start = 0; team < kTokens && start < count; start += 4) {
      [[unroll]] for (int i = 0; i < 4; ++i) {
        [[unroll]] for (int j = 0; j < kPanels; ++j) {
          const float sum = add_block(dots[start + i][team * kPanels + j][row],
                                      input_scales[start + i][team], totals[j]);
          totals[j] = start + i < count ? sum : totals[j];
        }
      }
    }
  }
  [[unroll]] for (int j = 0; j < (kHasUp ? 1 : kPanels); ++j) {
    write_result(tile, team, (first_panel + j) * kPanelRows + row, totals[j], totals.y);
  }
}
