#pragma once

// engine/interface holds the plain types that the engine's parts and the server exchange: requests
// and their results (here), statistics, and the interfaces of models and constraints.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/interface/constraint.h"
#include "engine/interface/picture.h"
#include "engine/interface/sampling_params.h"
#include "kernels/sampling.h"
#include "kernels/types.h"

namespace ternd {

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
  bool reports_progress = false;  // the reader is also woken after each step of the prompt
  // The prompt's rows that come from pictures, in order. Their tokens are only placeholders, and a
  // token of text must follow the last.
  std::vector<MediaSpan> media;
};

// One text to embed, or one pair of texts to rank, with its special tokens.
struct EmbeddingInput {
  std::vector<Token> tokens;
  int second_text_at = 0;  // tokens from here on have BERT's token type 1; 0 if none has
};

// Asks for a vector for each input. It ends as kLength, as any prompt with nothing to generate
// does.
struct EmbeddingRequest {
  std::vector<EmbeddingInput> inputs;
  std::string cache_scope;  // only requests of one scope share cached prefixes
  Owner owner;
};

enum class FinishReason { kEndToken, kLength, kCancelled, kFailed };

enum class RequestState {
  kQueued,  // it has not yet run
  kPrompt,  // its prompt or its inputs are being computed
  kGenerating,
  kPaused,  // it has run, and now waits for a slot, for pages or for its reader
  kFinished,
};

// The inputs of an EmbeddingRequest count together as its prompt.
struct GenerationStats {
  int cached_tokens = 0;     // prompt tokens that the cache supplied when it first ran
  int prefilled_tokens = 0;  // prompt tokens found or computed so far, or in the present step
  int prompt_progress = 0;   // the same, without the present step
  int generated_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;  // drafted tokens that proved right
  double queue_seconds = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;
  int encoded_spans = 0;  // of pictures, that went through the projector for this request
};

// What a generation has produced since its reader last looked.
struct GenerationUpdate {
  std::vector<SampledToken> prompt_scores;  // for prompt tokens 1, 2, ...; all before any `tokens`
  std::vector<SampledToken> tokens;         // an end token is included, and comes last
  GenerationStats stats;                    // totals since the request began
  std::optional<FinishReason> finish;       // set once nothing more will come
  // An EmbeddingRequest's results, which come with `finish`: `vector_size` floats for each input,
  // in order. A vector is not normalised, and a ranker's score is a logit.
  std::vector<float> vectors;
  // With kFailed, if the request itself is at fault: why one of its pictures cannot be decoded.
  std::string refusal;
};

struct RequestProgress {
  RequestState state = RequestState::kQueued;
  GenerationStats stats;
};

}  // namespace ternd
