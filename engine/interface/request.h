#pragma once

// engine/interface holds the plain types that the engine's parts and the server exchange: requests
// and their results (here), statistics, and the Runner, Drafter and Constraint interfaces.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/interface/constraint.h"
#include "kernels/sampling.h"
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

inline constexpr double kMinTenantWeight = 0.001;
inline constexpr double kMaxTenantWeight = 1e6;

// Whose share of the engine a request uses. A tenant's end users have equal parts of its share.
struct Owner {
  std::string tenant;
  double weight = 1;  // the tenant's weight; its latest request sets it
  std::string user;
  std::string cache_group;  // tenants of one group pool their shares of the cache
};

// One sequence to generate.
struct GenerationRequest {
  std::vector<Token> prompt;
  int max_tokens = 0;  // clamped to the room left in the context
  SamplingParams sampling;
  std::vector<Token> end_tokens;    // drawing one of these ends the generation
  std::optional<int> top_logprobs;  // if set, tokens carry log-probabilities
  bool score_prompt = false;        // also report the log-probabilities of the prompt's tokens
  bool reuse_cache = true;          // look the prompt up in the prefix cache
  std::string cache_scope;          // only requests of one scope share cached prefixes
  // Positions at which a later prompt is likely to differ from this one. A model with checkpointed
  // state keeps a snapshot at the page boundary at or before each of them.
  std::vector<Position> resume_points;
  Owner owner;
  std::shared_ptr<const Constraint> constraint;  // on the generated tokens, if set
  // If set, this is used in place of `prompt`, so that many queued sequences can share one copy.
  std::shared_ptr<const std::vector<Token>> shared_prompt;
};

enum class FinishReason { kEndToken, kLength, kCancelled, kFailed };

struct GenerationStats {
  int cached_tokens = 0;     // prompt tokens that the cache supplied when it first ran
  int prefilled_tokens = 0;  // prompt tokens found or computed so far
  int drafted_tokens = 0;
  int accepted_tokens = 0;  // drafted tokens that proved right
  double queue_seconds = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

// What a generation has produced since its reader last looked.
struct GenerationUpdate {
  std::vector<SampledToken> prompt_scores;  // for prompt tokens 1, 2, ...; all before any `tokens`
  std::vector<SampledToken> tokens;         // an end token is included, and comes last
  GenerationStats stats;                    // totals since the request began
  std::optional<FinishReason> finish;       // set once nothing more will come
};

}  // namespace ternd
