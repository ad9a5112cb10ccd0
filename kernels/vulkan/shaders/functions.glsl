// Functions to a float's precision, which Vulkan does not promise of its own.

const float kLog2E = 1.44269504089;

// A group whose largest magnitude is below this quantizes to zeros.
const float kSmallestMagnitude = 1e-30;

float exp_of(float x) {
  const float held = clamp(x, -87.0, 88.0);
  const float n = roundEven(held * kLog2E);
  const float r = fma(n, 2.12194440e-4, fma(n, -0.693359375, held));
  float sum = fma(r, 1.0 / 5040, 1.0 / 720);
  sum = fma(fma(fma(sum, r, 1.0 / 120), r, 1.0 / 24), r, 1.0 / 6);
  sum = fma(fma(fma(sum, r, 0.5), r, 1.0), r, 1.0);
  return x < -87.0 ? 0.0 : sum * intBitsToFloat(int(n) + 127 << 23);
}

// log(1 + x), for x from -1/2 to 1.
float log_near_one(float x) {
  const float s = x / (2.0 + x);
  float sum = 1.0 / 15;
  [[unroll]] for (int n = 13; n > 0; n -= 2) sum = fma(sum, s * s, 1.0 / float(n));
  return 2.0 * s * sum;
}

float log_of(float x) {
  const int exponent = floatBitsToInt(x) - floatBitsToInt(0.70710678) >> 23;
  const float rest = intBitsToFloat(floatBitsToInt(x) - (exponent << 23));
  return fma(float(exponent), 0.69314718056, log_near_one(rest - 1.0));
}

float log_of_one_plus(float x) { return x < 1.0 ? log_near_one(x) : log_of(1.0 + x); }

float sigmoid(float x) { return 1.0 / (1.0 + exp_of(min(-x, 87.0))); }

float gelu_tanh(float x) { return x * sigmoid(1.5957691216 * (x + 0.044715 * x * x * x)); }

// The quotient of two positive normal floats, correctly rounded. A device's own may be off in its
// last bits, which would now and then round an activation the other way.
float divide_exactly(float dividend, float divisor) {
  const uint a = floatBitsToUint(dividend);
  const uint b = floatBitsToUint(divisor);
  if (max(a, b) >= 0x7f800000u) return dividend / divisor;
  const int top = int(a & 0x7fffffu | 0x800000u);
  const int bottom = int(b & 0x7fffffu | 0x800000u);
  const int shift = top >= bottom ? 23 : 24;
  int quotient = int(float(top) / float(bottom) * float(1 << shift));
  // The remainder is small, so its low 32 bits are all of it.
  quotient += int(roundEven(float((top << shift) - quotient * bottom) / float(bottom)));
  const int twice_left = 2 * ((top << shift) - quotient * bottom);
  quotient += twice_left > bottom ? 1 : twice_left < -bottom ? -1 : 0;
  return intBitsToFloat((int(a >> 23) - int(b >> 23) + 149 - shift << 23) + quotient);
}

// As reference::quantize_group: what a group's values are multiplied by, and its scale.
vec2 quantizing_factors(float largest) {
  if (largest < kSmallestMagnitude) return vec2(0);
  return vec2(divide_exactly(127.0, largest), divide_exactly(largest, 127.0));
}
