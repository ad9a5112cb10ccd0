#version 460
// Normalises and gates the recurrence's output in place. The grid is [row][value head].
#include "common.glsl"
#include "delta_net.glsl"

const int kExchangeFloats = kThreads;
#include "group.glsl"

void main() {
  WritableFloats head =
      WritableFloats(head_at(layer.outputs, kGroup.y, kGroup.x, layer.value_heads));
  const float value = head.at[kThread];
  const float gate =
      Floats(head_at(layer.gates, kGroup.y, kGroup.x, layer.value_heads)).at[kThread];
  const float factor =
      inversesqrt(group_sum(value * value) / float(kDeltaHeadSize) + layer.epsilon);
  head.at[kThread] = value * factor * (gate * sigmoid(gate) * Floats(layer.norm).at[kThread]);
}
