#version 460
// Attention with no pages and no mask, for encoders and vision towers. The grid is [head][task].
#include "common.glsl"
PARAMETERS(OpenAttention);

layout(constant_id = 1) const int kHeadQuads = 4;
const int kQueryQuads = kHeadQuads;
const int kQueries = 8;
#include "flash.glsl"

ARRAY(Tasks, OpenTask, 4);

int first_key;  // of the tile

Address own_head(Address rows, int row) {
  return item_at(row_at(rows, row, p.width), kGroup.y, 16 * kHeadQuads);
}

mat4 read_values(ivec4 tokens) {
  mat4 values = mat4(0);
  [[unroll]] for (int i = 0; i < kValuesAtOnce; ++i) {
    values[i] = read_floats(own_head(p.values, first_key + tokens[i]), 4 * own_quad());
  }
  return values;
}

void main() {
  const OpenTask task = Tasks(p.tasks).at[kGroup.x];
  for (int i = kThread; i < kQueries * kHeadQuads; i += kThreads) {
    const Address query =
        own_head(p.queries, task.first_query + min(i / kHeadQuads, task.queries - 1));
    queries[i / kHeadQuads][i % kHeadQuads] =
        read_floats(query, i % kHeadQuads * 4) * p.score_scale;
  }
  clear_spans();
  for (int tile = 0; tile * kTileTokens < task.keys; ++tile) {
    first_key = task.first_key + tile * kTileTokens;
    const int left = task.keys - tile * kTileTokens;
    barrier();
    clear_scores();
    const Address key = own_head(p.keys, first_key + kThread);
    [[dont_unroll]] for (int quad = 0; quad < kHeadQuads && kThread < left; ++quad) {
      add_to_scores(quad, read_floats(key, 4 * quad));
    }
    [[unroll]] for (int q = 0; q < kQueries; ++q) scores[q] = kThread < left ? scores[q] : kUnseen;
    add_tile(0, min(left, kTileTokens));
  }
  [[unroll]] for (int i = 0; i < kOwnQueries; ++i) {
    if (own_query(i) >= task.queries) continue;
    WritableFloats head = WritableFloats(own_head(p.outputs, task.first_query + own_query(i)));
    [[unroll]] for (int k = 0; k < 4; ++k) {
      head.at[4 * own_quad() + k] = open_spans[i].sums[k] / open_spans[i].total;
    }
  }
}
