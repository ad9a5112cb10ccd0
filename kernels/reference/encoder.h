#pragma once

#include <cstdint>

// The operations that only an encoder has.
namespace ternd::reference {

// row = weights * (row - mean) / sqrt(variance + epsilon) + biases.
void layer_norm(float* row, int width, const float* weights, const float* biases, float epsilon);

// Each value x becomes x * (1 + erf(x / sqrt(2))) / 2.
void gelu(float* values, int count);

// The same, as approximated with tanh.
void gelu_tanh(float* values, int count);

// One head of one input. Each query sees every key.
struct EncoderHead {
  const float* queries;  // rows are `stride` floats apart, here and in the next three
  const float* keys;
  const float* values;
  float* outputs;
  int64_t stride;
  int size;  // of the head
  int query_count;
  int key_count;
  float* workspace;  // for a faster kernel; see EncoderKernels::workspace_floats
};

// Scores are scaled by 1 / sqrt(size).
void attend_to_all(const EncoderHead& head);

}  // namespace ternd::reference
