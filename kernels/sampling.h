#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/types.h"

namespace ternd {

inline constexpr int kMaxTopLogprobs = 20;

// One token's logit is divided by `repeat_penalty` if positive and multiplied by it otherwise;
// then `offset` is added.
struct LogitAdjustment {
  Token token = 0;
  float repeat_penalty = 1;
  float offset = 0;  // logit bias, less the presence and frequency penalties
};

// What to draw from one row of logits. The order is llama.cpp's: adjustments, top-k, top-p, min-p,
// temperature. The draw is the largest of logit / temperature + Gumbel noise, and the noise depends
// on (seed, position, token) alone, so a draft model can share it. Ties go to the lowest token.
struct SampleRequest {
  std::optional<Token> forced;  // score this token and draw none
  float temperature = 0;        // 0 takes the likeliest token
  int top_k = 0;                // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  uint64_t seed = 0;
  Position position = 0;                         // of the token to be drawn
  std::span<const LogitAdjustment> adjustments;  // each token at most once
  std::optional<int> top_logprobs;               // if set, also report log-probabilities
  // If not empty, only a token whose bit (token % 64) is set in word token / 64 may be drawn.
  // It may end before the row does, and must allow some token of the row.
  std::span<const uint64_t> allowed;
  std::span<float> logits;  // if not empty, receives the model's own
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;

  bool operator==(const TokenLogprob&) const = default;
};

// Log-probabilities are the model's own: before adjustments, truncation and temperature.
struct SampledToken {
  Token token = 0;
  float logprob = 0;
  int top_count = 0;
  std::array<TokenLogprob, kMaxTopLogprobs> top{};  // likeliest first

  bool operator==(const SampledToken&) const = default;
};

}  // namespace ternd
