// What the products share. Each forms a block's sum alone, exactly if it is of integers, and adds
// the blocks in column order through `add_block`. So all of them give the same bits.
#include "functions.glsl"
PARAMETERS(Multiplication);
#define SHARES_CODEBOOK
#include "weights.glsl"

layout(constant_id = 16) const int kTokens = 1;
layout(constant_id = 17) const int kGating = -1;  // a Gating, or -1
// With a gating, this says that the launch multiplies both matrices. Otherwise the gate's product
// is already in the output.
layout(constant_id = 18) const bool kHasUp = false;

ARRAY(TokenTiles, TokenTile, 4);

TokenTile own_tile() {
  if (p.has_tiles != 0) return TokenTiles(p.tiles).at[kGroup.y];
  return TokenTile(0, kGroup.y * kTokens, min(kTokens, p.slots - kGroup.y * kTokens));
}

// Tokens beyond the tile repeat its last, and panels beyond the matrix do likewise.
Address prepared_row(TokenTile tile, int token) {
  const int slot = tile.first_slot + min(token, tile.slots - 1);
  return item_at(p.prepared, p.has_slot_rows != 0 ? Ints(p.slot_rows).at[slot] : slot, p.row_bytes);
}

Address own_panel(TokenTile tile, bool is_up, int panel) {
  const int panels = divide_up(p.weights.rows, kPanelRows);
  return panel_at(is_up ? p.up : p.weights.address, tile.expert * panels + min(panel, panels - 1));
}

int read_sums(Address row, int slice) { return Ints(row).at[p.padded_width / 4 + (slice >> 1)]; }

// The sum of the activations from this slice on, over one slice or two.
int activation_sum(int sums, int slice, int slices) {
  const int first = bitfieldExtract(sums, 0, 16);
  return slices > 1 ? sums >> 16 : (slice & 1) == 0 ? first : (sums >> 16) - first;
}

float read_input_scale(Address row, int block) {
  return kIsFloat ? 1.0 : Floats(row).at[p.padded_width / 32 * 9 + block];
}

float block_dot(float scale, float min, int sum, int min_sum) {
  const float scaled = scale * float(sum);
  return kHasMin ? fma(min, float(min_sum), scaled) : scaled;
}

float add_block(float dot, float input_scale, float total) {
  return kIsFloat ? total + dot : fma(dot, input_scale, total);
}

float apply_gating(float gate, float up) {
  if (kGating == 0) return gate * sigmoid(gate) * up;
  if (kGating == 1) return gelu_tanh(gate) * up;
  const float held = min(gate, 7.0);
  return held * sigmoid(1.702 * held) * (clamp(up, -7.0, 7.0) + 1.0);
}

void write_result(TokenTile tile, int token, int row, float total, float up_total) {
  if (token >= tile.slots || row >= p.weights.rows) return;
  WritableFloats place = WritableFloats(row_at(p.outputs, tile.first_slot + token, p.weights.rows));
  const int bias = tile.expert * p.weights.rows + row;
  if (p.biases != 0) total += Floats(p.biases).at[bias];
  if (kHasUp) {
    if (p.up_biases != 0) up_total += Floats(p.up_biases).at[bias];
    total = apply_gating(total, up_total);
  } else if (kGating >= 0) {
    total = apply_gating(place.at[row], total);
  } else if (p.accumulates != 0) {
    total += place.at[row];
  }
  place.at[row] = total;
}
