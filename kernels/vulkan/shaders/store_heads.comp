#version 460
// Norms and RoPE, with a group for each head. Keys and values go to their pages, and queries to
// scratch memory. The grid is [row][key heads, then value heads, then query heads].
#include "common.glsl"
#include "functions.glsl"
#include "pages.glsl"

#include "head.glsl"
PARAMETERS(StagedParameters);

ARRAY(Stores, HeadStore, 8);
#define store Stores(p.address).at[0]

const int kQueries = 2;
const float kLargestCached = 65504;

shared float turned[kHeadSize];
shared int codes[kHeadSize];

AttendingRow row;
int key_head;

// A dimension's pair in RoPE, its partner, and the sign of the partner's sine.
ivec3 pair_member(int k, int pairs, int is_adjacent) {
  if (is_adjacent != 0) return ivec3(k >> 1, k ^ 1, 2 * (k & 1) - 1);
  return k < pairs ? ivec3(k, k + pairs, -1) : ivec3(k - pairs, k - pairs, 1);
}

float mean_of(int k) { return Floats(store.means).at[key_head * kHeadSize + k]; }
float scale_of(int side, int k) { return Floats(store.scales[side]).at[key_head * kHeadSize + k]; }

void read_head(int kind, int index) {
  const NormedRows source = store.sources[kind];
  const Address start = row_at(row_at(source.rows, kGroup.y, source.width), index, kHeadSize);
  const float factor = source.norm != 0 ? norm_factor(start, kHeadSize, source.epsilon) : 1.0;
  FOR_DIMENSIONS(k) {
    turned[k] = source.norm != 0 ? Floats(start).at[k] * factor * Floats(source.norm).at[k]
                                 : Floats(start).at[k];
  }
  barrier();
  const int pairs = kind == kValues ? 0 : store.rope_pairs;
  Floats angles = Floats(row_at(store.angles, kGroup.y, 2 * pairs));
  FOR_DIMENSIONS(k) {
    const ivec3 member = pair_member(k, pairs, store.rope_is_adjacent);
    head[k] = k >= 2 * pairs
                  ? turned[k]
                  : turned[k] * angles.at[member.x] +
                        turned[member.y] * (float(member.z) * angles.at[pairs + member.x]);
  }
  barrier();
}

void multiply_bias(WritableFloats query) {
  const int pairs = store.bias_pairs;
  float unturned = 0;
  FOR_DIMENSIONS(k) {
    float product = 0;
    if (k >= 2 * pairs) {
      unturned = fma(head[k], mean_of(k), unturned);
    } else {
      const int real = store.bias_is_adjacent != 0 ? k & ~1 : k >> 1;
      const int imaginary = real + (store.bias_is_adjacent != 0 ? 1 : pairs);
      product = (k & 1) == 0 ? head[real] * mean_of(real) + head[imaginary] * mean_of(imaginary)
                             : head[imaginary] * mean_of(real) - head[real] * mean_of(imaginary);
    }
    if (k < 4 * kBiasQuads) query.at[kHeadSize + k] = product * store.score_scale;
  }
  unturned = group_sum(unturned) * store.score_scale;
  if (kThread < 4) query.at[kHeadSize + 4 * kBiasQuads + kThread] = kThread == 0 ? unturned : 0.0;
  FOR_DIMENSIONS(k) head[k] *= scale_of(kKeys, k);
}

// Gives -1 for a key that keeps its bias, and otherwise 1.
float centre_and_scale(int side) {
  const int pairs = store.bias_pairs;
  float gain = 0;
  FOR_DIMENSIONS(k) {
    float bias = side == kKeys ? mean_of(k) : 0.0;
    if (side == kKeys && k < 2 * pairs) {
      const ivec3 member = pair_member(k, pairs, store.bias_is_adjacent);
      const vec2 angle = bias_angle(store.bias, row.position, member.x);
      bias = bias * angle.x + mean_of(member.y) * (float(member.z) * angle.y);
    }
    const float inverse = 1.0 / scale_of(side, k);
    const vec2 both = vec2(head[k], head[k] - bias) * inverse;
    head[k] = both.x;
    turned[k] = both.y;
    gain += both.x * both.x - both.y * both.y;
  }
  if (side == kKeys && group_sum(gain) < 0.0) return -1.0;
  FOR_DIMENSIONS(k) head[k] = turned[k];
  return 1.0;
}

// A driver may round toward zero as it packs, so the value is first rounded to a half's precision.
uint to_finite_half(float value) {
  const uint bits = floatBitsToUint(value);
  const float magnitude = min(abs(value), kLargestCached);
  const uint held = floatBitsToUint(magnitude);
  const uint normal = (held + 0xfffu + (held >> 13 & 1) >> 13) - (112u << 10);
  const uint subnormal = uint(roundEven(magnitude * 16777216.0));
  const uint rounded = held < 113u << 23 ? subnormal : normal;
  return bits >> 16 & 0x8000u | ((bits & 0x7fffffffu) > 0x7f800000u ? 0x7e00u : rounded);
}

// The sign is set as a bit, since a scale may be zero.
void write_scale(Address strip, int bits, int group, float scale, float sign) {
  const int at = code_bytes(bits) / 2 + group * kStripTokens + row.position % kStripTokens;
  WritableShorts(strip).at[at] = uint16_t(to_finite_half(scale) | (sign < 0.0 ? 0x8000u : 0));
}

// Packs `codes` into the row's fragments of a strip.
void write_codes(Address strip, int side, int bits) {
  const int field = bits == 3 ? 2 : bits;
  const int token = row.position % kStripTokens;
  const int words = field / 2;  // in a fragment
  barrier();
  for (int i = kThread; i < kFragments * words; i += kThreads) {
    uint word = 0;
    uint signs = 0;
    for (int j = 0; j < 32 / field; ++j) {
      const uint code = uint(codes[i * (32 / field) + j]);
      word |= (code & (1u << field) - 1) << j * field;
      signs |= (code >> 2 & 1) << j;
    }
    const int fragment = fragment_index(side, token, i / words);
    WritableWords(strip).at[fragment * words + i % words] = word;
    if (bits == 3) WritableShorts(strip).at[code_bytes(2) / 2 + fragment] = uint16_t(signs);
  }
  barrier();
}

void write_groups(Address strip, int side) {
  barrier();
  FOR_DIMENSIONS(k) {
    float largest = 0;
    for (int i = k & ~31; i < min((k | 31) + 1, kHeadSize); ++i)
      largest = max(largest, abs(head[i]));
    const vec2 factors = quantizing_factors(largest);
    codes[k] = int(roundEven(head[k] * factors.x));
    if ((k & 31) == 0) write_scale(strip, 8, k >> 5, factors.y, 1.0);
  }
  write_codes(strip, side, 8);
}

// As turbo::encode.
void write_levels(Address strip, int side, float sign) {
  float energy = 0;
  FOR_DIMENSIONS(k) energy = fma(head[k], head[k], energy);
  energy = group_sum(energy);
  const float step = sqrt(energy / float(kHeadSize)) * store.level_unit;
  float level_energy = 0;
  FOR_DIMENSIONS(k) {
    int code = 0;
    [[unroll]] for (int i = 1; i < 1 << min(kValueBits, 4); ++i) {
      code += int(head[k] > step * (0.5 * (level_of(i - 1) + level_of(i))));
    }
    level_energy = fma(level_of(code), level_of(code), level_energy);
    codes[k] = kValueBits != 3 ? code : code < 4 ? 7 - code : code - 4;
  }
  level_energy = group_sum(level_energy);
  if (kThread == 0)
    write_scale(strip, kValueBits, 0, sqrt(energy / level_energy) / kScaleUnit, sign);
  write_codes(strip, side, kValueBits);
}

// The threads that move a token's words are those that will overwrite them.
void spill_tail(int side) {
  for (int slot = row.position % kPageTokens; slot < row.tail_end; ++slot) {
    const Address from =
        precise_strip(store.pages, row.precise_table, -1, key_head, side, slot / kStripTokens);
    const Address to = precise_strip(store.pages, row.precise_table, row.tail_spill, key_head, side,
                                     slot / kStripTokens);
    for (int i = kThread; i < kHeadQuads; i += kThreads) {
      const int at = 4 * fragment_index(side, slot % kStripTokens, i / 4) + i % 4;
      WritableWords(to).at[at] = WritableWords(from).at[at];
    }
    const int scale = code_bytes(kPreciseBits) / 2 + slot % kStripTokens;
    if (kThread == 0) WritableShorts(to).at[scale] = uint16_t(uint(WritableShorts(from).at[scale]));
  }
}

void write_turbo_token(Address packed, int side, float sign) {
  float largest = 0;
  FOR_DIMENSIONS(k) largest = max(largest, abs(head[k]));
  const vec2 factors = quantizing_factors(group_max(largest));
  FOR_DIMENSIONS(k) codes[k] = int(roundEven(head[k] * factors.x));
  spill_tail(side);
  const bool is_lead = row.position < kStripTokens;
  const int copies = is_lead || bits_of(side) == kPreciseBits ? 2 : 1;
  for (int copy = 0; copy < copies; ++copy) {
    const Address strip = copy == 0 ? precise_strip(store.pages, row.precise_table, row.spill,
                                                    key_head, side, row.position / kStripTokens)
                          : is_lead ? lead_strip(store.pages, row.precise_table, key_head, side)
                                    : packed;
    if (kThread == 0) write_scale(strip, kPreciseBits, 0, factors.y / kScaleUnit, sign);
    write_codes(strip, side, kPreciseBits);
  }
  if (copies == 1) write_levels(packed, side, sign);
}

void main() {
  const int number = store.first_head + kGroup.x;
  const int kind = min(number / kHeads, kQueries);
  const int index = number - kind * kHeads;
  key_head = kind == kQueries ? index / kMembers : index;
  row = AttendingRows(store.rows).at[kGroup.y];
  const int own_query = key_head * store.head_queries + kGroup.y * kMembers + index % kMembers;
  WritableFloats query = WritableFloats(row_at(store.queries, own_query, 4 * kQueryQuads));
  read_head(kind, index);
  float sign = 1;
  if (kIsTurbo) {
    if (kind == kQueries) {
      multiply_bias(query);
    } else {
      sign = centre_and_scale(kind);
    }
    rotate_head(store.mixing, false);
  }
  if (kind == kQueries) {
    FOR_DIMENSIONS(k) query.at[k] = head[k] * store.score_scale;
    return;
  }
  const Address strip =
      packed_strip(store.pages, row.page_table, key_head, kind, row.position / kStripTokens);
  if (kIsTurbo) {
    write_turbo_token(strip, kind, sign);
  } else if (kValueBits == 8) {
    write_groups(strip, kind);
  } else {
    FOR_DIMENSIONS(k) codes[k] = int(to_finite_half(head[k]));
    write_codes(strip, kind, 16);
  }
}
