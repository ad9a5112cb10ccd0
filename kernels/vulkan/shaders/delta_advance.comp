#version 460
// A group holds one strip of a head's state in registers, from a run's first token to its last.
// Four threads share a column, since every subgroup has at least four. The grid is [run][strip].
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#include "common.glsl"
#include "delta_net.glsl"

const int kHeadQuads = kDeltaHeadSize / 4;
const int kOwnQuads = kHeadQuads / 4;
const int kStretchTokens = 8;

shared vec4 queries_and_keys[kStretchTokens][2 * kHeadQuads];
shared float values[kStretchTokens][kStateStripColumns];
shared vec2 decays[kStretchTokens];

vec4 state[kOwnQuads];

float column_sum(float value) {
  value += subgroupShuffleXor(value, 1);
  return value + subgroupShuffleXor(value, 2);
}

void read_stretch(int first_row, int tokens, int value_head) {
  const int key_head = value_head % layer.key_heads;
  const int quad = kThread & 2 * kHeadQuads - 1;
  const int head = quad < kHeadQuads ? key_head : layer.key_heads + key_head;
  for (int token = kThread >> 6; token < tokens; token += 2) {
    queries_and_keys[token][quad] =
        Quads(head_at(layer.convolved, first_row + token, head, mixed_heads()))
            .at[quad % kHeadQuads];
  }
  const int column = kThread & kStateStripColumns - 1;
  for (int token = kThread >> 5; token < tokens; token += kStateStrips) {
    const Address own = head_at(layer.convolved, first_row + token,
                                2 * layer.key_heads + value_head, mixed_heads());
    values[token][column] = Floats(own).at[kGroup.x % kStateStrips * kStateStripColumns + column];
  }
  if (kThread < tokens)
    decays[kThread] =
        FloatPairs(layer.decays).at[(first_row + kThread) * layer.value_heads + value_head];
}

// reference::delta_rule, for one column.
float advance(int token, int column, int part) {
  vec4 recalled = vec4(0);
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i) {
    recalled = fma(state[i], queries_and_keys[token][kHeadQuads + 4 * i + part], recalled);
  }
  const vec2 decay = decays[token];
  const float sum = column_sum(recalled.x + recalled.y + (recalled.z + recalled.w));
  const float delta = decay.y * fma(-decay.x, sum, values[token][column]);
  // This keeps a compiler from holding the keys and queries in registers beside the state.
  memoryBarrierShared();
  vec4 result = vec4(0);
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i) {
    state[i] =
        fma(queries_and_keys[token][kHeadQuads + 4 * i + part], vec4(delta), decay.x * state[i]);
    result = fma(state[i], queries_and_keys[token][4 * i + part], result);
  }
  return column_sum(result.x + result.y + (result.z + result.w));
}

void store_history(Recurrence run, int head) {
  const Address history = history_of(run, head);
  // A tap that comes from the history is read before its place is written.
  [[unroll]] for (int tap = 0; tap < kPastTaps; ++tap) {
    WritableFloats(history).at[tap * kDeltaHeadSize + kThread] =
        read_input(run, history, run.rows - kPastTaps + tap, head);
  }
}

void main() {
  const Recurrence run = Runs(layer.runs).at[kGroup.y];
  if (run.rows == 0) return;
  const int value_head = kGroup.x / kStateStrips;
  const int lane = int(gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID);
  const int column = lane >> 2;
  WritableQuads stored = WritableQuads(bytes_after(state_block(run, kGroup.x), 16 * lane));
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i) {
    const vec4 quad = stored.at[i * kThreads];
    state[i] = run.is_new != 0 ? vec4(0) : quad;
  }
  const bool writes = layer.outputs != 0 && (lane & 3) == 0;
  const int output_bytes = 4 * kDeltaHeadSize * layer.value_heads;
  Address outputs = bytes_after(item_at(layer.outputs, run.first_row, output_bytes),
                                4 * (kGroup.x * kStateStripColumns + column));
  for (int first = 0; first < run.rows; first += kStretchTokens) {
    const int tokens = min(kStretchTokens, run.rows - first);
    barrier();
    read_stretch(run.first_row + first, tokens, value_head);
    barrier();
    [[dont_unroll]] for (int token = 0; token < tokens; ++token) {
      const float result = advance(token, column, lane & 3);
      if (writes) WritableFloats(outputs).at[0] = result;
      outputs = bytes_after(outputs, output_bytes);
    }
  }
  if (run.is_tentative != 0) return;
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i) stored.at[i * kThreads] = state[i];
  if (kGroup.x < mixed_heads()) store_history(run, kGroup.x);
}
