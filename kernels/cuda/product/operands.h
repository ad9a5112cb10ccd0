#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/gpu/layout.h"

// The operands of products, as kernels take them.
namespace ternd::cuda {

// A thread prepares an octet of an input's values and a warp a segment, to which rows are padded.
inline constexpr int kOctet = 8;
inline constexpr int kSegment = 256;
inline constexpr int kMaxThreads = 1024;

// F16 and BF16 weights go to the tensor cores in chunks of so many columns. A row may end in the
// middle of one, and what follows it is then multiplied by zeros.
inline constexpr int kHalfChunkColumns = 32;

// The most products in one launch.
inline constexpr int kMaxTasks = 4;

struct Input {
  const float* rows = nullptr;
  int count = 0;
  int width = 0;
  const float* norm_weights = nullptr;
  float epsilon = 0;
  const float* gates = nullptr;  // one for each row; never beside a norm

  bool operator==(const Input&) const = default;

  constexpr int padded_width() const { return round_up(width, kSegment); }
  constexpr int segments() const { return divide_up(width, kSegment); }
};

// A Hadamard as kernels take it. Without signs, it is the ordinary basis.
struct Basis {
  const uint8_t* signs = nullptr;  // a byte for each octet, with a bit set for each -1
  int block = 1;
  float scale = 1;
  int head_size = 0;  // 0 if no head moves
  int key_heads = 1;
  int per_key_head = 1;

  bool operator==(const Basis&) const = default;
};

// What becomes of a sum and the value that is in its place.
enum class Combine {
  kReplace,
  kAdd,
  kGate,  // gating(value, sum)
};

// With experts, the biases are [expert][row].
struct Output {
  float* rows = nullptr;
  int width = 0;
  const float* bias = nullptr;
  Combine combine = Combine::kReplace;
  Gating gating = Gating::kSilu;
  const float* gate_bias = nullptr;  // in a task with `up`, whose bias is the other

  bool operator==(const Output&) const = default;

  constexpr int panels() const { return divide_up(width, kPanelRows); }
};

// One product. With `up`, which only quantized weights may have, it is gating(weights, up).
struct ProductTask {
  Codec codec;
  Basis basis;
  const std::byte* weights = nullptr;
  const std::byte* up = nullptr;
  Output output;
  bool has_terms = false;  // its activations are split into F16 or BF16 terms: see half_dots.cuh
  // If the experts lie apart, these have the bytes from `weights`, and from `up`, to each one.
  const int64_t* places = nullptr;
  const int64_t* up_places = nullptr;

  bool operator==(const ProductTask&) const = default;

  // The activations that share a scale; 0 if they stay floats.
  constexpr int group() const { return has_terms ? kSegment : codec.layout.block_weights; }

  // A matrix without experts counts as expert 0.
  constexpr const std::byte* of_expert(int expert, int64_t expert_bytes, bool is_up = false) const {
    const int64_t* listed = is_up ? up_places : places;
    return (is_up ? up : weights) + (listed != nullptr ? listed[expert] : expert * expert_bytes);
  }

  constexpr const std::byte* codebook() const { return weights - codec.layout.codebook_bytes(); }

  constexpr int weight_panels() const { return output.panels() * (up != nullptr ? 2 : 1); }
};

struct ExpertChoice {
  int expert;
  float weight;
};

// Each token's choices, in the order of the experts.
struct Routing {
  const float* logits = nullptr;  // null once the choices are made
  ExpertChoice* choices = nullptr;
  int count = 0;
  int used = 0;
  const float* scales = nullptr;  // of each expert's weight, or null
  const float* biases = nullptr;  // [expert][column] of the results that are mixed, or null

  bool operator==(const Routing&) const = default;
};

Input make_input(const ProductInput& input);

// Throws a DeviceError if the Hadamard's blocks are longer than one block of threads can transform.
Basis make_basis(const Matrix& matrix);

ProductTask make_task(const Gpu& device, const Matrix& matrix, const Output& output);

// One task, or if gate and up cannot share one, two that must run in turn.
struct GatedTasks {
  std::array<ProductTask, 2> tasks;
  int count = 0;

  const ProductTask* begin() const { return tasks.data(); }
  const ProductTask* end() const { return tasks.data() + count; }
};

// The output has the gating and both biases.
GatedTasks make_gated_tasks(const Gpu& device, const Matrix& gate, const Matrix& up,
                            const Output& output);

}  // namespace ternd::cuda
