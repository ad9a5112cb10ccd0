#version 460
// Some rows of a matrix times rows of floats. The grid is [token][listed row].
#include "common.glsl"
PARAMETERS(ListedProduct);
#include "weights.glsl"

const int kExchangeFloats = kThreads;
#include "group.glsl"

void main() {
  const int row = Ints(p.listed).at[kGroup.x];
  Quads values = Quads(row_at(p.prepared, kGroup.y, p.padded_width));
  const int quads = kSliceColumns / 4;
  float sum = 0;
  for (int slice = kThread; slice < slice_count(); slice += kThreads) {
    const mat4 weights = read_weights(row, slice);
    [[unroll]] for (int t = 0; t < quads; ++t) {
      sum = add_products(weights[t], values.at[slice * quads + t], sum);
    }
  }
  sum = group_sum(sum);
  WritableFloats outputs = WritableFloats(row_at(p.outputs, kGroup.y, p.weights.rows));
  if (kThread == 0) outputs.at[row] = p.accumulates != 0 ? outputs.at[row] + sum : sum;
}
