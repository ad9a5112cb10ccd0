#version 460
// Completes one query's tree of spans, and writes its output. The grid is [row][query head].
#include "common.glsl"
#include "functions.glsl"
#include "pages.glsl"

#include "head.glsl"
#include "partial.glsl"
PARAMETERS(SpanMerge);

Partial fold(AttendingRow row, int key_head) {
  const int first = key_head * p.head_partials + row.first_partial + kGroup.x % kMembers;
  Partial span = no_keys();
  Partial root = no_keys();
  for (int start = 0; start < row.spans; start += 4) {
    Partial loaded[4];
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const int number = first + min(start + i, row.spans - 1) * row.partial_stride;
      Quads quads = Quads(item_at(p.partials, number, 16 * (kHeadQuads + 1)));
      loaded[i] = Partial(quads.at[kThread], quads.at[kHeadQuads].x, quads.at[kHeadQuads].y);
    }
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const int end = start + i + 1;
      if (end > row.spans) continue;
      span = merge(span, loaded[i]);
      if (!ends_span((row.first_span + end) * row.span_tiles)) continue;
      root = merge(root, span);
      span = no_keys();
    }
  }
  return merge(root, span);
}

void main() {
  const int key_head = kGroup.x / kMembers;
  if (kThread < kHeadQuads) {
    Partial root = fold(AttendingRows(p.rows).at[kGroup.y], key_head);
    if (p.sinks != 0)
      root = merge(root, Partial(vec4(0), Floats(p.sinks).at[kGroup.x] * kLog2E, 1.0));
    [[unroll]] for (int i = 0; i < 4; ++i) head[4 * kThread + i] = root.sums[i] / root.total;
  }
  barrier();
  if (kIsTurbo) rotate_head(p.mixing, true);
  const int number = kGroup.y * kHeads * kMembers + kGroup.x;
  FOR_DIMENSIONS(k) {
    float value = head[k];
    if (kIsTurbo) value *= Floats(p.value_scales).at[key_head * kHeadSize + k];
    if (p.gates != 0) value *= sigmoid(Floats(row_at(p.gates, number, kHeadSize)).at[k]);
    WritableFloats(row_at(p.outputs, number, kHeadSize)).at[k] = value;
  }
}
