#version 460
// Each row of the output takes one listed row, or the mean of a run. The grid is [row][part of it].
#include "common.glsl"
PARAMETERS(RowSelection);

layout(constant_id = 1) const bool kAverages = false;

void main() {
  const int column = int(gl_GlobalInvocationID.x);
  if (column >= p.width) return;
  const int first = Ints(p.indices).at[kAverages ? 2 * kGroup.y : kGroup.y];
  float value = Floats(row_at(p.inputs, first, p.width)).at[column];
  if (kAverages) {
    const int rows = Ints(p.indices).at[2 * kGroup.y + 1];
    for (int i = 1; i < rows; ++i) value += Floats(row_at(p.inputs, first + i, p.width)).at[column];
    value /= float(rows);
  }
  WritableFloats row = WritableFloats(row_at(p.outputs, kGroup.y, p.width));
  row.at[column] = p.accumulates != 0 ? row.at[column] + value : value;
}
