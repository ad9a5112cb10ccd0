// A product of many tokens goes through shared memory in stages of four slices, with the weights
// already unpacked. A group has 256 threads, and the grid is [tile of tokens][kTileRows rows].
// With kHasUp, the later half of a tile's rows are the same rows of the second matrix.
#include "product.glsl"

const int kStageSlices = 4;
const int kRowSlices = kStageSlices + 1;  // so that neighbouring rows are in different banks
const int kOwnResults = kTokens * kTileRows / 256;

// A slice is two of these, since a cooperative matrix may be only eight codes deep.
shared uvec2 staged_weights[kTileRows * kRowSlices * 2];
shared uvec2 staged_inputs[kTokens * kRowSlices * 2];
shared int sub_scales[kStageSlices][kTileRows];
shared int sub_mins[kStageSlices][kTileRows];
// These have an entry for each pair of slices.
shared vec2 block_factors[kStageSlices / 2][kTileRows];
shared int input_sums[kStageSlices / 2][kTokens];
shared float input_scales[kStageSlices / 2][kTokens];

Address staged_panel;
Address staged_row;

// Rows of floats are padded to whole blocks.
int padded_slices() { return divide_up(slice_count(), kBlockSlices) * kBlockSlices; }

bool ends_block(int end_slice) { return (end_slice & kBlockSlices - 1) == 0; }

int first_row() { return kGroup.x * (kHasUp ? kTileRows / 2 : kTileRows); }

void find_operands(TokenTile tile) {
  share_codebook();
  const int panel = kThread >> 4 & 3;
  staged_panel = own_panel(tile, kHasUp && panel >= 2,
                           first_row() / kPanelRows + (kHasUp ? panel & 1 : panel));
  staged_row = prepared_row(tile, kThread >> 2);
}

void stage_weights(int first) {
  const int row = kThread & kTileRows - 1;
  const int s = kThread >> 6;
  const int slice = min(first + s, padded_slices() - 1);
  const int own = slice & kBlockSlices - 1;
  Block block = open_block(staged_panel, row & kPanelRows - 1, int(uint(slice) / kBlockSlices));
  const uvec4 operands = read_slice(block, own, 0, 1);
  staged_weights[2 * (row * kRowSlices + s)] = operands.xy;
  staged_weights[2 * (row * kRowSlices + s) + 1] = operands.zw;
  if (kHasSubScales) sub_scales[s][row] = sub_scale(block, own);
  if (kHasSubScales && kHasMin) sub_mins[s][row] = sub_min(block, own);
  if (!kIsFloat && (s & 1) == 1 && ends_block(slice + 1)) {
    block_factors[s >> 1][row] = read_factors(block);
  }
}

void stage_inputs(int first) {
  const int token = kThread >> 2;
  const int s = kThread & 3;
  if (token >= kTokens) return;
  const uvec4 values = WordQuads(staged_row).at[first + s];
  staged_inputs[2 * (token * kRowSlices + s)] = values.xy;
  staged_inputs[2 * (token * kRowSlices + s) + 1] = values.zw;
  if (kHasMin && (s & 1) == 0) input_sums[s >> 1][token] = read_sums(staged_row, first + s);
  if (!kIsFloat && ends_block(first + s + 1)) {
    input_scales[s >> 1][token] = read_input_scale(staged_row, int(uint(first + s) / kBlockSlices));
  }
}

void stage(int first) {
  barrier();
  stage_weights(first);
  stage_inputs(first);
  barrier();
}

// A thread's results, as far as they have come.
float totals[kOwnResults];
int sums[kOwnResults];
int min_sums[kOwnResults];

void clear_results() {
  [[unroll]] for (int i = 0; i < kOwnResults; ++i) {
    totals[i] = 0;
    sums[i] = min_sums[i] = 0;
  }
}

// Adds the products of the stage's slices from `s` on, which are in one sub-block.
void add_step(int i, int token, int row, int s, int slices, int products) {
  sums[i] += kHasSubScales ? sub_scales[s][row] * products : products;
  if (!kHasMin) return;
  min_sums[i] +=
      (kHasSubScales ? sub_mins[s][row] : 1) * activation_sum(input_sums[s >> 1][token], s, slices);
}

// `s` is the block's last slice in the stage.
void close_block(int i, int token, int row, int s) {
  const vec2 factors = block_factors[s >> 1][row];
  totals[i] = add_block(block_dot(factors.x, factors.y, sums[i], min_sums[i]),
                        input_scales[s >> 1][token], totals[i]);
  sums[i] = min_sums[i] = 0;
}
