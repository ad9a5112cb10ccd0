#version 460
// The convolution, activation and norm before the recurrence. The grid is [row][head].
#include "common.glsl"
#include "delta_net.glsl"

const int kExchangeFloats = kThreads;
#include "group.glsl"

void prepare_scalars(int value_head, int recorded_row) {
  const int at = kGroup.y * layer.value_heads + value_head;
  const float alpha = Floats(layer.alphas).at[at];
  const float beta = Floats(layer.betas).at[at];
  const float x = alpha + Floats(layer.decay_biases).at[value_head];
  const float softplus = x > 20.0 ? x : log_of_one_plus(exp_of(x));
  WritableFloatPairs(layer.decays).at[at] =
      vec2(exp_of(Floats(layer.decay_rates).at[value_head] * softplus), sigmoid(beta));
  if (recorded_row < 0) return;
  WritableFloats(layer.recorded_alphas).at[recorded_row * layer.value_heads + value_head] = alpha;
  WritableFloats(layer.recorded_betas).at[recorded_row * layer.value_heads + value_head] = beta;
}

void main() {
  const int index = Ints(layer.row_runs).at[kGroup.y];
  if (index < 0) return;
  const Recurrence run = Runs(layer.runs).at[index];
  const int token = kGroup.y - run.first_row;
  const int head = kGroup.x;
  const Address history = history_of(run, head);
  float sum = 0;
  float own = 0;
  [[unroll]] for (int tap = 0; tap < kConvolutionTaps; ++tap) {
    own = read_input(run, history, token - kPastTaps + tap, head);
    sum = fma(Floats(head_at(layer.convolution, tap, head, mixed_heads())).at[kThread], own, sum);
  }
  const int recorded_row =
      run.is_tentative != 0 && layer.recorded_mixed != 0 ? run.first_tentative + token : -1;
  if (recorded_row >= 0)
    WritableFloats(head_at(layer.recorded_mixed, recorded_row, head, mixed_heads())).at[kThread] =
        own;
  float value = sum * sigmoid(sum);
  if (head < 2 * layer.key_heads) {
    const float length = head < layer.key_heads ? inversesqrt(float(kDeltaHeadSize)) : 1.0;
    value *= length * inversesqrt(group_sum(value * value) + layer.epsilon);
  } else if (kThread == 0) {
    prepare_scalars(head - 2 * layer.key_heads, recorded_row);
  }
  WritableFloats(head_at(layer.convolved, kGroup.y, head, mixed_heads())).at[kThread] = value;
}
