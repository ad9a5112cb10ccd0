#pragma once

#include <span>
#include <vector>

#include "engine/interface/sampling_params.h"
#include "kernels/sampling.h"

namespace ternd {

// Keeps one sequence's logit bias and penalties as one list of adjustments, a token at a time. The
// list depends on the parameters and the tokens alone, so a pause cannot change it.
class SamplingState {
 public:
  // `params` must outlive this object, which allocates nothing for the next `max_tokens` tokens,
  // unless DRY is on. The latest tokens that it was given must stay where they are.
  SamplingState(const SamplingParams& params, std::span<const Token> prompt, int max_tokens);

  // `tokens` is the whole sequence, ending with the token that was just generated.
  void append(std::span<const Token> tokens);

  // Undoes `append(tokens)`.
  void retract(std::span<const Token> tokens);

  // Says how to draw the next token. The result is valid until the next `append` or `retract`.
  SampleRequest request() const;

 private:
  struct Tally {
    float bias = 0;
    int recent = 0;     // occurrences within the repeat penalty's window
    int generated = 0;  // occurrences after the prompt
  };

  bool counts_generated() const;
  void count_last(std::span<const Token> tokens, int times);
  void add(Token token, const Tally& change);
  std::span<const LogitAdjustment> adjustments_with_dry() const;

  const SamplingParams& params_;
  Position length_;
  int window_;                                // 0 without a repeat penalty
  std::vector<LogitAdjustment> adjustments_;  // sorted by token
  std::vector<Tally> tallies_;                // one for each adjustment
  // DRY reads the whole history, so its penalties are found only when a request needs them.
  std::span<const Token> tokens_;
  mutable bool is_dry_known_ = false;
  mutable std::vector<LogitAdjustment> with_dry_;
};

}  // namespace ternd
