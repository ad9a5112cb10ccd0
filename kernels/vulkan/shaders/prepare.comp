#version 460
// Normalises a product's input, changes its basis and quantizes it. The grid is [row][part of it].
#include "common.glsl"
#include "functions.glsl"
PARAMETERS(Preparation);

layout(constant_id = 1) const int kExchangeFloats = 1024;  // the columns of a part
layout(constant_id = 2) const int kHadamardBlock = 0;
layout(constant_id = 3) const int kGroupQuads = 0;  // that share a scale; 0 leaves floats
#include "group.glsl"

const int kOwnQuads = kExchangeFloats / 4 / kThreads;

int unpermuted(int column) {
  const int size = p.basis.head_size;
  if (kHadamardBlock == 0 || size == 0) return column;
  const int head = column / size;
  const int from = head % p.basis.per_key_head * p.basis.key_heads + head / p.basis.per_key_head;
  return column + (from - head) * size;
}

void read_part(int first) {
  const Address row = row_at(p.source.rows, kGroup.y, p.source.width);
  float factor = p.gates != 0 ? sigmoid(Floats(p.gates).at[kGroup.y]) : 1.0;
  if (p.source.norm != 0) factor = norm_factor(row, p.source.width, p.source.epsilon);
  barrier();
  for (int start = kThread; start < kExchangeFloats; start += 4 * kThreads) {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const int k = start + i * kThreads;
      const int column = min(first + k, p.source.width - 1);
      const int from = unpermuted(column);
      float value = Floats(row).at[from] * factor;
      if (p.source.norm != 0) value *= Floats(p.source.norm).at[from];
      if (kHadamardBlock > 0) value = apply_sign(p.basis.signs, column, value);
      exchange[k] = column == first + k ? value : 0.0;
    }
  }
  transform_blocks(kExchangeFloats, kHadamardBlock);
}

// `index` counts the quads of the row.
void quantize(Address row, int index, vec4 quad) {
  const vec4 magnitudes = abs(quad);
  float largest = max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
  // First among eight neighbours, and then among those eights.
  [[unroll]] for (int stride = 1; stride < kGroupQuads; stride *= 8) {
    const int count = min(kGroupQuads / stride, 8);
    barrier();
    exchange[kThread] = largest;
    barrier();
    [[unroll]] for (int i = 0; i < count; ++i) {
      largest = max(largest, exchange[(kThread & -count * stride) + i * stride]);
    }
  }
  const vec2 factors = quantizing_factors(largest);
  const ivec4 codes = ivec4(roundEven(quad * factors.x));
  exchange[kThreads + kThread] = float(codes.x + codes.y + codes.z + codes.w);
  barrier();
  if (4 * index >= p.padded_width) return;
  WritableWords(row).at[index] = join_bytes(codes);
  if ((index & 7) != 0) return;
  ivec2 sums = ivec2(0);
  [[unroll]] for (int i = 0; i < 8; ++i) sums[i / 4] += int(exchange[kThreads + kThread + i]);
  const int words = p.padded_width / 4;
  WritableInts(row).at[words + index / 8] = sums.x & 0xffff | sums.x + sums.y << 16;
  if ((index & kGroupQuads - 1) != 0) return;
  WritableFloats(row).at[words + words / 8 + index / max(kGroupQuads, 1)] = factors.y;
}

void main() {
  const int first = kGroup.x * kExchangeFloats;
  read_part(first);
  vec4 quads[kOwnQuads];
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i) {
    const int k = 4 * (i * kThreads + kThread);
    quads[i] = vec4(exchange[k], exchange[k + 1], exchange[k + 2], exchange[k + 3]);
    if (kHadamardBlock > 0) quads[i] *= p.basis.scale;
  }
  const Address row = item_at(p.prepared, kGroup.y, p.row_bytes);
  [[unroll]] for (int i = 0; i < kOwnQuads; ++i) {
    const int index = first / 4 + i * kThreads + kThread;
    if (kGroupQuads > 0) {
      quantize(row, index, quads[i]);
    } else if (4 * index < p.padded_width) {
      WritableQuads(row).at[index] = quads[i];
    }
  }
}
