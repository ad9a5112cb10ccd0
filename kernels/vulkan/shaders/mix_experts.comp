#version 460
// Adds the experts' weighted results to the output. The grid is [token][part of its row].
#include "common.glsl"
#include "routing.glsl"

void main() {
  const int column = int(gl_GlobalInvocationID.x);
  if (column >= p.width) return;
  float sum = 0;
  [[unroll]] for (int i = 0; i < kUsed; ++i) {
    const ExpertChoice choice = Choices(p.choices).at[kGroup.y * kUsed + i];
    sum = fma(choice.weight, Floats(row_at(p.results, choice.slot, p.width)).at[column], sum);
  }
  WritableFloats(row_at(p.outputs, kGroup.y, p.width)).at[column] += sum;
}
