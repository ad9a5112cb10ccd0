#version 460
// Backend::normalise_and_rotate. The grid is [row][head].
#include "common.glsl"
PARAMETERS(RowNorm);

const int kExchangeFloats = kThreads;
#include "group.glsl"

void main() {
  const int size = p.source.width;
  const int pairs = size / 2;
  const Address start = row_at(p.source.rows, kGroup.y * int(gl_NumWorkGroups.x) + kGroup.x, size);
  WritableFloats head = WritableFloats(start);
  Floats norm = Floats(p.source.norm);
  const float factor = p.source.norm != 0 ? norm_factor(start, size, p.source.epsilon) : 1.0;
  for (int k = kThread; k < pairs; k += kThreads) {
    vec2 pair = vec2(head.at[k], head.at[pairs + k]);
    if (p.source.norm != 0) pair = pair * factor * vec2(norm.at[k], norm.at[pairs + k]);
    if (p.others != 0) {
      Floats angles = Floats(row_at(p.others, kGroup.y, size));
      pair = pair * angles.at[k] + vec2(-pair.y, pair.x) * angles.at[pairs + k];
    }
    head.at[k] = pair.x;
    head.at[pairs + k] = pair.y;
  }
}
