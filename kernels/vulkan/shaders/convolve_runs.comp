#version 460
// Backend::convolve_runs. The grid is [row][part of it].
#include "common.glsl"
PARAMETERS(Convolution);

void main() {
  const int column = int(gl_GlobalInvocationID.x);
  if (column >= p.width) return;
  Floats offsets = Floats(row_at(p.offsets, kGroup.y, p.offset_stride));
  const int taps = min(p.taps, Ints(p.earlier_rows).at[kGroup.y] + 1);
  float sum = 0;
  for (int tap = 0; tap < taps; ++tap) {
    const int at = tap * p.width + column;
    const float weight = Floats(p.base).at[at] + offsets.at[at / p.group];
    sum = fma(weight, Floats(row_at(p.inputs, kGroup.y - tap, p.width)).at[column], sum);
  }
  WritableFloats row = WritableFloats(row_at(p.outputs, kGroup.y, p.width));
  row.at[column] = p.accumulates != 0 ? row.at[column] + sum : sum;
}
