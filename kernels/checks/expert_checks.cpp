#include <algorithm>
#include <cmath>

#include "kernels/checks/product_cases.h"

namespace ternd::checks {
namespace {

using enum WeightType;

struct ExpertShape {
  WeightType gate = kF32;
  WeightType up = kF32;
  WeightType down = kF32;
  int tokens = 0;
  int width = 0;
  int hidden = 0;
  int count = 0;
  int used = 0;
  int hadamard_block = 0;
  Gating gating =
      Gating::kSilu;  // as in real models, GELU comes with scales, and clamps with biases
};

Experts upload_experts(Backend& backend, const ExpertShape& shape) {
  const int hidden_rows = shape.count * shape.hidden;
  Experts experts{
      upload_random_matrix(backend, shape.gate, hidden_rows, shape.width, 1),
      upload_random_matrix(backend, shape.up, hidden_rows, shape.width, 2),
      upload_random_matrix(backend, shape.down, shape.count * shape.width, shape.hidden, 3),
      shape.count,
      shape.used,
      shape.gating};
  if (shape.gating == Gating::kGeluTanh) {
    experts.scales = upload_values(backend, random_values(shape.count, 6, 2));
  } else if (shape.gating == Gating::kClamped) {
    constexpr float kBeyondClamps = 9;
    experts.gate_biases = upload_values(backend, random_values(hidden_rows, 7, kBeyondClamps));
    experts.up_biases = upload_values(backend, random_values(hidden_rows, 8, kBeyondClamps));
    experts.down_biases = upload_values(backend, random_values(experts.down.rows, 9, 20));
  }
  if (const int block = shape.hadamard_block; block > 0) {
    experts.gate.basis = experts.up.basis = upload_random_basis(backend, shape.width, block);
    experts.down.basis = upload_random_basis(backend, shape.hidden, block);
  }
  return experts;
}

// Moves the experts through RAM to places of their own, in falling order, as a cache of them does.
std::vector<ExpertPlace> scatter(Backend& backend, const Experts& experts) {
  if (!backend.follows_expert_places()) return {};
  std::vector<ExpertPlace> places(experts.count);
  const auto move = [&](const Matrix& matrix, Buffer ExpertPlace::*part) {
    constexpr int64_t kGapBytes = 8192;  // a product may read beyond its last row
    const int64_t bytes = matrix.bytes() / experts.count;
    const int64_t stride = round_up(bytes, kGapBytes) + kGapBytes;
    const Buffer ram = backend.allocate_host(matrix.bytes());
    const Buffer slots = backend.allocate_pages(experts.count, stride);
    backend.copy(matrix.buffer, ram, matrix.bytes());
    backend.upload(matrix.buffer, Values(matrix.bytes() / sizeof(float)));
    backend.finish();
    for (int expert = 0; expert < experts.count; ++expert) {
      places[expert].*part = slots.at((experts.count - 1 - expert) * stride);
      backend.start_copy(ram.at(expert * bytes), places[expert].*part, bytes);
    }
  };
  move(experts.gate, &ExpertPlace::gate);
  move(experts.up, &ExpertPlace::up);
  move(experts.down, &ExpertPlace::down);
  backend.await_copies();
  return places;
}

// Nearly every token wants the last expert and none the second. Token 1's logits all tie, in zeros
// of both signs, and token 2's tie in groups.
Values uneven_logits(const ExpertShape& shape) {
  Values logits = random_values(int64_t{shape.tokens} * shape.count, 4, 2);
  for (int token = 0; token < shape.tokens; ++token) {
    const std::span row = std::span(logits).subspan(token * shape.count, shape.count);
    row.back() += 3;
    row[1] = -INFINITY;
    for (float& logit : row) {
      if (token == 1) logit = std::copysign(0.0F, logit);
      if (token == 2) logit = std::round(logit);
    }
  }
  return logits;
}

// As in a model, the output is the input, through a norm. Only what was added is compared.
Check experts(const std::string& name, Depth depth, const ExpertShape& shape,
              bool lie_apart = false) {
  const auto set_up = [=](Backend& backend) -> RunTokens {
    const Experts weights = upload_experts(backend, shape);
    const auto places = lie_apart ? scatter(backend, weights) : std::vector<ExpertPlace>();
    const Norm norm = upload_random_norm(backend, shape.width);
    const Rows logits = upload_rows(backend, uneven_logits(shape), shape.count);
    const Rows residual = allocate_rows(backend, shape.tokens, shape.width);
    const Values inputs = random_values(int64_t{shape.tokens} * shape.width, 5, 0.01F);
    return [=, &backend](int first, int count) {
      const Rows rows = residual.slice(first, count);
      backend.upload(residual.buffer, inputs);
      Experts placed = weights;
      placed.places = places;
      backend.add_experts({rows, norm}, placed, logits.slice(first, count), rows);
      Values added = download_rows(backend, rows);
      for (size_t i = 0; i < added.size(); ++i)
        added[i] -= inputs[int64_t{first} * shape.width + i];
      return added;
    };
  };
  const bool is_quantized = weight_format(shape.gate).is_quantized();
  return make_check({"experts_" + name, depth, shape.tokens,
                     is_quantized ? 3 * kRequantizedTolerance : kFloatTolerance, set_up,
                     shape.gate == kF16 || shape.down == kF16});
}

// Damaged logits choose poor experts, but must not reach beyond the weights or into another token.
void check_damaged_logits(Backend& device) {
  constexpr ExpertShape kShape{kQ8_0, kQ8_0, kQ8_0, 2, 32, 32, 5, 3};
  const Experts weights = upload_experts(device, kShape);
  const Values logits = {NAN, -NAN, INFINITY, NAN, -NAN, 1, 2, 3, 4, 5};
  const auto last_token = [&](int first) {
    const int count = kShape.tokens - first;
    const Rows rows = upload_rows(device, random_values(64, 1), 32).slice(first, count);
    device.add_experts({rows}, weights, upload_rows(device, logits, 5).slice(first, count), rows);
    return download_rows(device, rows.slice(count - 1, 1));
  };
  const Rows alone = upload_rows(device, random_values(32, 1), 32);
  device.add_experts({alone}, weights, upload_rows(device, logits, 5).slice(0, 1), alone);
  expect_same_bits("beside damaged logits", last_token(0), last_token(1));
}

}  // namespace

std::vector<Check> expert_checks() {
  constexpr Gating kGelu = Gating::kGeluTanh;
  constexpr Gating kClamped = Gating::kClamped;
  return {
      experts("start_up", Depth::kStartUp, {kQ8_0, kQ8_0, kQ8_0, 3, 64, 32, 5, 2}),
      experts("k_quants", Depth::kQuick, {kQ4_K, kQ4_K, kQ5_K, 20, 256, 256, 6, 3}),
      experts("floats", Depth::kQuick, {kF32, kF32, kBF16, 45, 48, 16, 70, 8}),
      experts("halves", Depth::kThorough, {kF16, kF16, kF16, 20, 64, 32, 6, 2}),
      experts("all_used", Depth::kQuick, {kQ4_0, kQ4_0, kQ8_0, 4, 96, 160, 3, 3}),
      experts("one_used", Depth::kQuick, {kQ8_0, kQ8_0, kQ8_0, 41, 64, 32, 40, 1}),
      experts("rotated", Depth::kThorough, {kPQ2_0, kPQ2_0, kPQ2_0, 4, 512, 512, 4, 2, 512}),
      experts("two_types", Depth::kThorough, {kIQ3_S, kQ4_K, kF16, 18, 256, 48, 5, 2}),
      experts("codebooks", Depth::kQuick, {kIQ2_XXS, kIQ2_XXS, kIQ3_XXS, 20, 256, 256, 5, 2}),
      experts("smallest", Depth::kThorough, {kIQ1_S, kIQ1_M, kPTQ1_0, 70, 256, 128, 3, 2}),
      experts("prompt", Depth::kThorough, {kQ8_0, kQ8_0, kQ5_0, 300, 96, 64, 4, 2}),
      experts("most", Depth::kThorough, {kQ8_0, kQ8_0, kQ8_0, 4, 32, 32, 1024, 40}),
      experts("gemma", Depth::kQuick, {kQ4_K, kQ4_K, kQ5_0, 20, 256, 96, 6, 3, 0, kGelu}),
      experts("clamped", Depth::kQuick, {kMXFP4, kMXFP4, kMXFP4, 20, 96, 96, 6, 4, 0, kClamped}),
      experts("clamped_floats", Depth::kThorough,
              {kF32, kF32, kF16, 45, 48, 16, 9, 2, 0, kClamped}),
      experts("clamped_prompt", Depth::kThorough,
              {kMXFP4, kMXFP4, kMXFP4, 300, 96, 160, 4, 2, 0, kClamped}),
      experts("apart", Depth::kQuick, {kMXFP4, kMXFP4, kQ8_0, 20, 96, 32, 6, 2, 0, kClamped}, true),
      experts("apart_floats", Depth::kThorough, {kF32, kF16, kBF16, 20, 64, 32, 6, 2}, true),
      experts("apart_codebooks", Depth::kThorough, {kIQ2_XXS, kQ4_K, kIQ3_XXS, 70, 256, 256, 3, 2},
              true),
      experts("apart_full_size", Depth::kHardware, {kQ4_K, kQ4_K, kQ6_K, 512, 2048, 512, 64, 8},
              true),
      experts("gemma_full_size", Depth::kHardware,
              {kQ4_K, kQ4_K, kQ8_0, 256, 2816, 704, 128, 8, 0, kGelu}),
      experts("clamped_full_size", Depth::kHardware,
              {kMXFP4, kMXFP4, kMXFP4, 128, 2880, 2880, 32, 4, 0, kClamped}),
      experts("beyond_scratch", Depth::kHardware, {kQ8_0, kQ8_0, kQ8_0, 260, 8192, 32, 9, 8}),
      experts("full_size", Depth::kHardware, {kQ4_K, kQ4_K, kQ6_K, 512, 2048, 512, 256, 8}),
      {"experts_damaged_logits", Depth::kQuick, check_damaged_logits},
  };
}

}  // namespace ternd::checks
