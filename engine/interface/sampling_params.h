#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/sampling.h"
#include "kernels/types.h"

namespace ternd {

// Texts across which DRY follows no repetition, as the tokens of one vocabulary spell them.
struct DryBreakers {
  std::vector<bool> is_whole;  // for each token, whether its text holds a breaker
  // Tokens whose text ends with the start of a breaker, in order, each with an index into
  // `endings`.
  std::vector<std::pair<Token, int>> starts;
  std::vector<std::vector<std::vector<Token>>> endings;  // the ways to finish each such start
};

// DRY ("don't repeat yourself") lowers the logit of a token that would extend a repetition of n
// tokens by multiplier * base ^ (n - allowed_length), if n is at least `allowed_length`.
struct DryParams {
  float multiplier = 0;
  float base = 1.75F;
  int allowed_length = 2;
  int last_n = -1;                              // the tokens that are searched; -1 for all
  std::shared_ptr<const DryBreakers> breakers;  // null for none
};

struct SamplingParams {
  float temperature = 0;
  int top_k = 0;  // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;     // over the last `repeat_last_n` tokens, the prompt's included
  int repeat_last_n = 64;       // -1 for all
  float presence_penalty = 0;   // over generated tokens, as OpenAI defines it
  float frequency_penalty = 0;  // also over generated tokens
  std::vector<std::pair<Token, float>> logit_bias;  // -infinity bans a token
  uint64_t seed = 0;
  RareSamplers rare;
  DryParams dry;
  bool reports_after_sampling = false;  // as in SampleRequest
};

}  // namespace ternd
