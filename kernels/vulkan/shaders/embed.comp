#version 460
// A token's row of a table, taken out of the table's basis. The grid is [token][part of its row].
#include "common.glsl"
PARAMETERS(Embedding);
#include "weights.glsl"

layout(constant_id = 16) const int kExchangeFloats = 1024;  // the columns of a part
layout(constant_id = 17) const int kHadamardBlock = 0;
#include "group.glsl"

void main() {
  const int first = kGroup.x * kExchangeFloats;
  const int token = Ints(p.tokens).at[kGroup.y];
  for (int k = kThread * kSliceColumns; k < kExchangeFloats; k += kThreads * kSliceColumns) {
    const mat4 weights = read_weights(token, min((first + k) / kSliceColumns, slice_count() - 1));
    [[unroll]] for (int i = 0; i < kSliceColumns; ++i) exchange[k + i] = weights[i / 4][i % 4];
  }
  transform_blocks(kExchangeFloats, kHadamardBlock);
  WritableFloats row = WritableFloats(row_at(p.outputs, kGroup.y, p.weights.columns));
  for (int k = kThread; k < min(kExchangeFloats, p.weights.columns - first); k += kThreads) {
    const float value = exchange[k];
    row.at[first + k] =
        kHadamardBlock > 0 ? apply_sign(p.basis.signs, first + k, value * p.basis.scale) : value;
  }
}
