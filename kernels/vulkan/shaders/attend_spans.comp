#version 460
// Attention over spans of pages, for decoding, drafts and prompts alike. The grid is
// [key head][a fixed number of groups], which take the tasks in turn.
#include "common.glsl"
#include "pages.glsl"
PARAMETERS(SpanWalk);

layout(constant_id = 12) const int kQueries = 1;
#include "flash.glsl"

ARRAY(Tasks, SpanTask, 4);

const int kTileStrips = kTileTokens / kStripTokens;

// The levels that each byte of codes stands for, and then the signs that each nibble does.
shared vec4 levels[kIsTurbo ? 256 + 16 : 1];
shared Address strips[2][kTileStrips];
shared float value_scales[kIsTurbo ? kTileTokens : 1];
shared ivec2 reaches[kQueries];  // the first and the last position that each query sees

uint precise_strips;  // a bit for each strip of the tile

void list_levels() {
  const int width = kValueBits == 4 ? 4 : 2;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const int field = kThread >> i * width & (1 << width) - 1;
    levels[kThread][i] = level_of(kValueBits == 3 ? 4 + field : field);
  }
  if (kThread < 16) levels[256 + kThread] = vec4(1 - 2 * (ivec4(kThread) >> ivec4(0, 1, 2, 3) & 1));
}

bool is_precise(int token) { return kIsTurbo && (precise_strips >> (token >> 4) & 1) != 0; }

// Quad t of a fragment, before its scale.
vec4 read_quad(Address strip, int bits, int fragment, int t) {
  if (bits == 16) {
    const uvec2 pairs = WordPairs(strip).at[4 * fragment + t];
    return vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y));
  }
  if (bits == 8) return vec4(split_bytes(Words(strip).at[4 * fragment + t]));
  if (bits == 4) {
    const uint codes = Words(strip).at[2 * fragment + (t >> 1)] >> 16 * (t & 1);
    return vec4(levels[codes & 255].xy, levels[codes >> 8 & 255].xy);
  }
  const vec4 quad = levels[Words(strip).at[fragment] >> 8 * t & 255];
  if (bits == 2) return quad;
  return quad * levels[256 + (uint(Shorts(strip).at[code_bytes(2) / 2 + fragment]) >> 4 * t & 15)];
}

uint read_scale_bits(Address strip, int bits, int token, int fragment) {
  return uint(Shorts(strip).at[code_bytes(bits) / 2 +
                               (kIsTurbo ? 0 : fragment >> 1) * kStripTokens + token]);
}

float scale_of(uint scale_bits) {
  return unpackHalf2x16(scale_bits & 0x7fffu).x * (kIsTurbo ? kScaleUnit : 1.0);
}

mat4 read_key(Address strip, int bits, int fragment) {
  const int token = kThread & kStripTokens - 1;
  mat4 quads;
  [[unroll]] for (int t = 0; t < 4; ++t) {
    quads[t] = read_quad(strip, bits, fragment_index(kKeys, token, fragment), t);
  }
  if (kIsTurbo || bits == 16) return quads;
  const float scale = scale_of(read_scale_bits(strip, bits, token, fragment));
  [[unroll]] for (int t = 0; t < 4; ++t) quads[t] *= scale;
  return quads;
}

void score_key(int position) {
  const Address strip = strips[kKeys][kThread >> 4];
  [[dont_unroll]] for (int fragment = 0; fragment < kFragments; ++fragment) {
    const mat4 key = is_precise(kThread) ? read_key(strip, kPreciseBits, fragment)
                                         : read_key(strip, kKeyBits, fragment);
    add_to_scores(4 * fragment, key);
  }
  if (!kIsTurbo) return;
  const int token = kThread & kStripTokens - 1;
  const ivec2 bits = is_precise(kThread) ? ivec2(kPreciseBits) : ivec2(kKeyBits, kValueBits);
  value_scales[kThread] =
      scale_of(read_scale_bits(strips[kValues][kThread >> 4], bits.y, token, 0));
  const uint scale_bits = read_scale_bits(strip, bits.x, token, 0);
  [[unroll]] for (int q = 0; q < kQueries; ++q) scores[q] *= scale_of(scale_bits);
  if (scale_bits >= 0x8000u) return;
  // The bias is further dimensions of a key: the cosines and sines of its position.
  [[dont_unroll]] for (int quad = 0; quad < kBiasQuads; ++quad) {
    add_to_scores(kHeadQuads + quad, vec4(bias_angle(p.bias, position, 2 * quad),
                                          bias_angle(p.bias, position, 2 * quad + 1)));
  }
  [[unroll]] for (int q = 0; q < kQueries; ++q) scores[q] += queries[q][kQueryQuads - 1].x;
}

mat4 read_values_of(int bits, ivec4 tokens) {
  const Address strip = strips[kValues][tokens.x >> 4];
  const int fragment = own_quad() >> 2;
  mat4 values = mat4(0);
  [[unroll]] for (int i = 0; i < kValuesAtOnce; ++i) {
    const int token = tokens[i] & kStripTokens - 1;
    values[i] = read_quad(strip, bits, fragment_index(kValues, token, fragment), own_quad() & 3);
    if (kIsTurbo) values[i] *= value_scales[tokens[i]];
    if (!kIsTurbo && bits < 16)
      values[i] *= scale_of(read_scale_bits(strip, bits, token, fragment));
  }
  return values;
}

mat4 read_values(ivec4 tokens) {
  return is_precise(tokens.x) ? read_values_of(kPreciseBits, tokens)
                              : read_values_of(kValueBits, tokens);
}

// A turbo cache has precise copies of the queries' own page, and of the sequence's first strip.
void find_strips(int row_index, int tile, int first, int end) {
  const AttendingRow row = AttendingRows(p.rows).at[row_index];
  const int own_strip = row.position / kPageTokens * kPageStrips - tile * kTileStrips;
  const uint own_strips = own_strip >= 0 && own_strip < kTileStrips ? 15u << own_strip : 0;
  precise_strips = own_strips | uint(tile == 0);
  const int side = kThread & 1;
  const int strip = kThread >> 1;
  if (strip * kStripTokens >= end || (strip + 1) * kStripTokens <= first) return;
  if (!is_precise(strip * kStripTokens)) {
    strips[side][strip] =
        packed_strip(p.pages, row.page_table, kGroup.y, side, tile * kTileStrips + strip);
  } else if ((own_strips >> strip & 1) != 0) {
    strips[side][strip] =
        precise_strip(p.pages, row.precise_table, row.spill, kGroup.y, side, strip);
  } else {
    strips[side][strip] = lead_strip(p.pages, row.precise_table, kGroup.y, side);
  }
}

// Spare queries repeat the last.
void read_queries(SpanTask task) {
  const Address first =
      item_at(p.queries, kGroup.y * p.head_queries + task.first_query, 16 * kQueryQuads);
  for (int i = kThread; i < kQueries * kQueryQuads; i += kThreads) {
    const int q = i / kQueryQuads;
    queries[q][i % kQueryQuads] =
        Quads(first).at[min(q, task.queries - 1) * kQueryQuads + i % kQueryQuads];
  }
  if (kThread >= kQueries) return;
  const int row = (task.first_query + min(kThread, task.queries - 1)) / kMembers;
  reaches[kThread] =
      ivec2(AttendingRows(p.rows).at[row].first_seen, AttendingRows(p.rows).at[row].last_seen);
}

// The root's sums are kept where the task's result goes, and each thread reads only its own.
vec2 root_softmaxes[kOwnQueries];

void close_spans(SpanTask task, bool is_first) {
  [[unroll]] for (int i = 0; i < kOwnQueries; ++i) {
    if (own_query(i) >= task.queries) continue;
    const int number = kGroup.y * p.head_partials + task.first_partial + own_query(i);
    WritableQuads stored = WritableQuads(item_at(p.partials, number, 16 * (kHeadQuads + 1)));
    Partial root = open_spans[i];
    if (!is_first)
      root = merge(Partial(stored.at[own_quad()], root_softmaxes[i].x, root_softmaxes[i].y), root);
    root_softmaxes[i] = vec2(root.maximum, root.total);
    stored.at[own_quad()] = root.sums;
    if (own_quad() == 0) stored.at[kHeadQuads] = vec4(root_softmaxes[i], 0, 0);
  }
  clear_spans();
}

void walk(SpanTask task) {
  barrier();
  read_queries(task);
  barrier();
  clear_spans();
  for (int tile = task.first_tile; tile < task.end_tile; ++tile) {
    const int start = tile * kTileTokens;
    const int first = clamp(reaches[0].x - start, 0, kTileTokens);
    const int end = clamp(reaches[kQueries - 1].y + 1 - start, 0, kTileTokens);
    find_strips(task.first_query / kMembers, tile, first, end);
    barrier();
    clear_scores();
    if (kThread >= first && kThread < end) score_key(start + kThread);
    [[unroll]] for (int q = 0; q < kQueries; ++q) {
      if (start + kThread < reaches[q].x || start + kThread > reaches[q].y) scores[q] = kUnseen;
    }
    add_tile(first, end);
    if (ends_span(tile + 1) || tile + 1 == task.end_tile)
      close_spans(task, tile / kFanOut == task.first_tile / kFanOut);
  }
}

void main() {
  const int count = Tasks(p.tasks).at[0].list_length;
  if (kIsTurbo && kGroup.x < count) list_levels();
  // Lavapipe follows a task's numbers once more after the loop has ended, so they must be valid.
  for (int i = kGroup.x; i < count; i += int(gl_NumWorkGroups.x)) {
    walk(Tasks(p.tasks).at[min(i, count - 1)]);
  }
}
