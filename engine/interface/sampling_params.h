#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/types.h"

namespace ternd {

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
};

}  // namespace ternd
