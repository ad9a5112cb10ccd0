#include "kernels/cpu/kernel_set.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "kernels/cpu/encoder_kernels.h"
#include "kernels/cpu/for_weight_type.h"
#include "kernels/reference/attention.h"
#include "kernels/reference/blocks.h"
#include "kernels/reference/delta_net.h"
#include "kernels/reference/elementwise.h"
#include "kernels/reference/product.h"

namespace ternd::cpu {
namespace {

void copy_panel(WeightType type, const std::byte* from, int columns, std::byte* to) {
  std::memcpy(to, from, kPanelRows * weight_format(type).row_bytes(columns));
}

// Panels keep the file's layout, and activations go token after token.
template <WeightType kType>
struct ReferenceMatrix {
  static constexpr const WeightFormat& kFormat = weight_format(kType);

  static void pack_panel(const std::byte* rows, int columns, std::byte* panel) {
    copy_panel(kType, rows, columns, panel);
  }

  static void read_row(const std::byte* panel, int row, int columns, float* weights) {
    reference::dequantize(kType, panel + row * kFormat.row_bytes(columns),
                          std::span(weights, columns));
  }

  static int64_t activation_bytes(int columns) { return int64_t{sizeof(float)} * columns; }

  // The scales first, then the integers.
  template <typename Float, typename Integer, typename Byte>
  static std::pair<Float*, Integer*> token_parts(Byte* activations, int token, int columns) {
    auto* floats = reinterpret_cast<Float*>(activations + token * activation_bytes(columns));
    return {floats, reinterpret_cast<Integer*>(floats + columns / kFormat.block_weights)};
  }

  static void prepare(const float* input, int columns, int token, int /*tokens*/,
                      std::byte* activations) {
    const auto [floats, integers] = token_parts<float, int8_t>(activations, token, columns);
    if (!kFormat.is_quantized()) {
      std::memcpy(floats, input, activation_bytes(columns));
      return;
    }
    for (int k = 0; k < columns; k += kFormat.block_weights) {
      floats[k / kFormat.block_weights] =
          reference::quantize_group(std::span(input + k, kFormat.block_weights), integers + k);
    }
  }

  static void multiply(const std::byte* panel, int columns, const std::byte* activations,
                       int tokens, float* sums) {
    for (int token = 0; token < tokens; ++token) {
      const auto [floats, integers] =
          token_parts<const float, const int8_t>(activations, token, columns);
      for (int row = 0; row < kPanelRows; ++row) {
        const std::byte* weights = panel + row * kFormat.row_bytes(columns);
        sums[token * kPanelRows + row] =
            kFormat.is_quantized()
                ? reference::quantized_dot(kType, weights, std::span(integers, columns), floats)
                : reference::float_dot(kType, weights, std::span(floats, columns));
      }
    }
  }

  static MatrixKernels table() {
    return {pack_panel, read_row, activation_bytes, prepare, multiply};
  }
};

float reference_quantize(const float* values, int count, int8_t* integers) {
  return reference::quantize_group(std::span(values, count), integers);
}

void reference_attend(const AttentionSpan& span, const PartialAttention& result) {
  const int head_size = span.layout.head_size;
  for (int q = 0; q < span.query_count; ++q) {
    reference::RunningSoftmax softmax(std::span(result.outputs + q * head_size, head_size));
    const int end = std::min(span.page_count * kPageTokens, span.key_counts[q]);
    for (int k = std::max(span.first_keys[q], 0); k < end; ++k) {
      const int64_t page = span.pages[k / kPageTokens] * span.page_stride;
      float key[kMaxHeadSize];
      float value[kMaxHeadSize];
      const int slot = k % kPageTokens;
      reference::load_head(span.layout.key_type, span.keys + page, head_size, slot, key);
      reference::load_head(span.layout.value_type, span.values + page, head_size, slot, value);
      softmax.add_key(span.queries + q * head_size, key, value);
    }
    result.maxima[q] = softmax.maximum();
    result.totals[q] = softmax.total();
  }
}

void reference_delta_rule(const DeltaRule& rule) {
  for (int64_t token = 0; token < rule.tokens; ++token) {
    const int64_t input = token * rule.input_stride;
    reference::delta_rule({.query = rule.queries + input,
                           .key = rule.keys + input,
                           .value = rule.values + input,
                           .decay = rule.decays[token],
                           .beta = rule.betas[token]},
                          rule.state, rule.outputs + token * rule.output_stride);
  }
}

constexpr EncoderKernels kReferenceEncoder = {
    .layer_norm = reference::layer_norm,
    .gelu = reference::gelu,
    .workspace_floats = [](int /*head_size*/, int /*key_count*/) { return int64_t{0}; },
    .attend = reference::attend_to_all,
    .gelu_tanh = reference::gelu_tanh,
    .attend_in_blocks = reference::attend_to_all,
};

}  // namespace

MatrixKernels KernelSet::matrix(WeightType type) const {
  return weight_format(type).is_quantized() ? integer_matrix(type) : float_matrix(type);
}

KernelSet::Gate KernelSet::gate(Gating gating) const {
  if (gating == Gating::kSilu) return gate_with_silu;
  return gating == Gating::kGeluTanh ? gate_with_gelu : gate_with_clamps;
}

const KernelSet& reference_kernels() {
  static constexpr KernelSet kKernels = {
      .name = "scalar",
      .float_matrix = for_weight_type<ReferenceMatrix>,
      .integer_matrix = for_weight_type<ReferenceMatrix>,
      .compact = {copy_panel, copy_panel},
      .gate_with_silu = reference::gate_with_silu,
      .gate_with_gelu = reference::gate_with_gelu,
      .gate_with_clamps = reference::gate_with_clamps,
      .take_tanh = reference::take_tanh,
      .gate_with_sigmoid = reference::gate_with_sigmoid,
      .hadamard = reference::hadamard,
      .quantize = reference_quantize,
      .delta_rule = reference_delta_rule,
      .store_key = reference::store_head,
      .store_value = reference::store_head,
      .attend = reference_attend,
      .attend_turbo = turbo::attend,
      .encoder = &kReferenceEncoder,
  };
  return kKernels;
}

}  // namespace ternd::cpu
