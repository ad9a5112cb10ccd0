#version 460
// RoPE's cosines and sines. The grid is [row][part of its pairs].
#include "common.glsl"
PARAMETERS(Angles);

// A float angle is coarse deep in a context, so whole turns come off in fixed point. This gives the
// rest, with 2^32 to a turn.
uint part_of_turn(int position, float frequency) {
  const uint bits = floatBitsToUint(frequency);
  const uint64_t mantissa = bits & 0x7fffffu | 0x800000u;
  // The two words are 2^66 / (2 pi), and the sum is the mantissa times 2^42 / (2 pi).
  const uint64_t turns = (mantissa * 0xa2f9836eUL << 8) + (mantissa * 0x4e441529UL >> 24);
  const int shift = int(bits >> 23) - 128;
  const uint64_t step = shift >= 0 ? turns << shift : shift > -64 ? turns >> -shift : 0UL;
  return uint(step * uint64_t(int64_t(position)) >> 32);
}

vec2 cosine_and_sine(uint turn) {
  const uint quarter = turn + 0x20000000u >> 30;
  const float x = float(int(turn - (quarter << 30))) * 1.4629180792671596e-9;
  const float square = x * x;
  const float sine =
      fma(fma(fma(fma(1.0 / 362880, square, -1.0 / 5040), square, 1.0 / 120), square, -1.0 / 6) *
              square,
          x, x);
  const float cosine = fma(
      fma(fma(fma(1.0 / 40320, square, -1.0 / 720), square, 1.0 / 24), square, -0.5), square, 1.0);
  const vec2 turned = (quarter & 1) != 0 ? vec2(-sine, cosine) : vec2(cosine, sine);
  return quarter >= 2 ? -turned : turned;
}

void main() {
  const int pair = int(gl_GlobalInvocationID.x);
  if (pair >= p.pairs) return;
  const int axis = p.axes != 0 ? int(Floats(p.axes).at[pair]) : 0;
  const uint turn =
      part_of_turn(Ints(p.positions).at[3 * kGroup.y + axis], Floats(p.frequencies).at[pair]);
  const vec2 both = cosine_and_sine(turn) * p.magnitude;
  WritableFloats row = WritableFloats(row_at(p.outputs, kGroup.y, 2 * p.pairs));
  row.at[pair] = both.x;
  row.at[p.pairs + pair] = both.y;
}
