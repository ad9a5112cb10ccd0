#version 460
// A group normalises one row in place.
#include "common.glsl"
PARAMETERS(RowNorm);

const int kExchangeFloats = kThreads;
#include "group.glsl"

void main() {
  const int width = p.source.width;
  WritableFloats row = WritableFloats(row_at(p.source.rows, kGroup.x, width));
  // Measured from its first value, a constant row has a mean of exactly zero.
  const float origin = row.at[0];
  float sum = 0;
  for (int k = kThread; k < width; k += kThreads) sum += row.at[k] - origin;
  const float mean = origin + group_sum(sum) / float(width);
  float squares = 0;
  for (int k = kThread; k < width; k += kThreads)
    squares = fma(row.at[k] - mean, row.at[k] - mean, squares);
  const float factor = inversesqrt(group_sum(squares) / float(width) + p.source.epsilon);
  for (int k = kThread; k < width; k += kThreads) {
    row.at[k] =
        fma((row.at[k] - mean) * factor, Floats(p.source.norm).at[k], Floats(p.others).at[k]);
  }
}
