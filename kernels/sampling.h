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

// llama.cpp's rarer samplers. Each is off as it stands here.
struct RareSamplers {
  // Keeps the logits within this many standard deviations of the largest.
  float top_n_sigma = 0;
  // Keeps the tokens whose surprise is nearest the entropy, until they hold more than this mass.
  float typical_p = 1;
  // With this chance, of the tokens at least as likely as the threshold, only the last is kept.
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  // The temperature moves by up to this much: down for a low entropy, and up for a high one.
  float dynatemp_range = 0;
  float dynatemp_exponent = 1;
};

// What to draw from one row of logits. The order is llama.cpp's: adjustments, top-n-sigma, top-k,
// typical, top-p, min-p, XTC, temperature. The draw is the largest of logit / temperature + Gumbel
// noise, and the noise depends on (seed, position, token) alone, so a draft model can share it.
// Ties go to the lowest token.
struct SampleRequest {
  std::optional<Token> forced;  // score this token and draw none
  float temperature = 0;        // 0 takes the likeliest token that is left
  int top_k = 0;                // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  RareSamplers rare;
  uint64_t seed = 0;
  Position position = 0;                         // of the token to be drawn
  std::span<const LogitAdjustment> adjustments;  // each token at most once
  std::optional<int> top_logprobs;               // if set, also report log-probabilities
  bool reports_after_sampling = false;           // those of the distribution that is drawn from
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

// Log-probabilities are the model's own, from before adjustments, truncation and temperature,
// unless the request `reports_after_sampling`.
struct SampledToken {
  Token token = 0;
  float logprob = 0;
  int top_count = 0;
  std::array<TokenLogprob, kMaxTopLogprobs> top{};  // likeliest first

  bool operator==(const SampledToken&) const = default;
};

}  // namespace ternd
