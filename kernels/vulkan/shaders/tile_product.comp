#version 460
// A product of many tokens, by packed dot products. A thread has four rows, 16 apart, by up to four
// tokens, so that each operand that it reads is used four times.
#include "common.glsl"
#include "stage.glsl"

const int kStepSlices = kSubSlices > 1 ? 2 : 1;

float float_sums[kOwnResults];

int row_of(int i) { return (kThread & 15) + 16 * (i & 3); }
int token_of(int i) { return (kThread >> 4) + 16 * (i >> 2); }

void multiply_step(int first) {
  uvec4 weights[4][kStepSlices];
  [[unroll]] for (int i = 0; i < 4; ++i) {
    [[unroll]] for (int s = 0; s < kStepSlices; ++s) {
      const int at = 2 * (row_of(i) * kRowSlices + first + s);
      weights[i][s] = uvec4(staged_weights[at], staged_weights[at + 1]);
    }
  }
  [[unroll]] for (int start = 0; start < kOwnResults; start += 4) {
    ivec4 products = ivec4(0);
    [[unroll]] for (int s = 0; s < kStepSlices; ++s) {
      const int at = 2 * (token_of(start) * kRowSlices + first + s);
      const uvec4 values = uvec4(staged_inputs[at], staged_inputs[at + 1]);
      [[unroll]] for (int i = 0; i < 4; ++i) {
        if (kIsFloat) {
          float_sums[start + i] = add_products(uintBitsToFloat(weights[i][s]),
                                               uintBitsToFloat(values), float_sums[start + i]);
        } else if (kHasSubScales) {
          products[i] = add_products(weights[i][s], values, products[i]);
        } else {
          sums[start + i] = add_products(weights[i][s], values, sums[start + i]);
        }
      }
    }
    [[unroll]] for (int i = 0; i < 4; ++i) {
      add_step(start + i, token_of(start), row_of(i), first, kStepSlices, products[i]);
    }
  }
}

void close_blocks(int s) {
  [[unroll]] for (int i = 0; i < kOwnResults; ++i) {
    if (kIsFloat) {
      totals[i] = add_block(float_sums[i], 1.0, totals[i]);
      float_sums[i] = 0;
    } else {
      close_block(i, token_of(i), row_of(i), s);
    }
  }
}

void main() {
  const TokenTile tile = own_tile();
  if (tile.slots == 0) return;
  find_operands(tile);
  clear_results();
  [[unroll]] for (int i = 0; i < kOwnResults; ++i) float_sums[i] = 0;
  for (int first = 0; first < padded_slices(); first += kStageSlices) {
    stage(first);
    const int count = min(kStageSlices, padded_slices() - first);
    [[dont_unroll]] for (int s = 0; s < count; s += kStepSlices) {
      multiply_step(s);
      if (kBlockSlices == kStepSlices) close_blocks(s + 1);
    }
    if (kBlockSlices > kStepSlices && ends_block(first + kStageSlices))
      close_blocks(kStageSlices - 1);
  }
  [[unroll]] for (int i = 0; i < kOwnResults; ++i) {
    if (!kHasUp || (i & 2) == 0)
      write_result(tile, token_of(i), first_row() + row_of(i), totals[i], totals[i | 2]);
  }
}
