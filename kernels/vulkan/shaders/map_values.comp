#version 460
// Backend::map_values. The grid is [row][part of it].
#include "common.glsl"
#include "functions.glsl"
PARAMETERS(ValueMapping);

layout(constant_id = 1) const int kActivation = -1;  // an Activation, or -1

// By formula 7.1.26 of Abramowitz and Stegun, which gives erfc to within 1.5e-7.
float gelu(float x) {
  const float z = abs(x) * 0.70710678119;
  const float t = 1.0 / fma(0.3275911, z, 1.0);
  const float sum = fma(
      fma(fma(fma(1.061405429, t, -1.453152027), t, 1.421413741), t, -0.284496736), t, 0.254829592);
  const float tail = 0.5 * sum * t * exp_of(-z * z);
  return x * (x < 0.0 ? tail : 1.0 - tail);
}

float tanh_of(float x) {
  const float square = x * x;
  const float series =
      fma(fma(fma(62.0 / 2835, square, -17.0 / 315), square, 2.0 / 15), square, -1.0 / 3);
  return abs(x) >= 0.25 ? sign(x) * (1.0 - 2.0 * sigmoid(-2.0 * abs(x)))
                        : fma(series * square, x, x);
}

void main() {
  const int column = int(gl_GlobalInvocationID.x);
  if (column >= p.width) return;
  float value = p.input_scale * WritableFloats(row_at(p.inputs, kGroup.y, p.width)).at[column];
  value = value < p.lowest ? p.lowest : value > p.highest ? p.highest : value;
  if (kActivation >= 0)
    value = kActivation == 0 ? gelu(value) : kActivation == 1 ? tanh_of(value) : gelu_tanh(value);
  value *= p.scale;
  if (p.factors != 0)
    value *= WritableFloats(row_at(p.factors, kGroup.y, p.factor_stride)).at[column];
  WritableFloats(row_at(p.outputs, kGroup.y, p.width)).at[column] = value;
}
