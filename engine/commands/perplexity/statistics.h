#pragma once

#include <span>
#include <vector>

#include "kernels/types.h"

namespace ternd::perplexity {

// A next-token distribution. It borrows the logits.
class Distribution {
 public:
  // Throws an Error if a logit is not finite.
  explicit Distribution(std::span<const float> logits);

  std::span<const float> logits() const { return logits_; }
  Token likeliest() const { return likeliest_; }  // of tied tokens, the lowest id
  double logprob(Token token) const { return logits_[token] - log_sum_; }

  // KL(this || other), in nats.
  double divergence_to(const Distribution& other) const;

 private:
  std::span<const float> logits_;
  Token likeliest_ = 0;
  double log_sum_ = 0;
};

struct Estimate {
  double value = 0;
  double standard_error = 0;
};

// One figure for each scored token. There must be at least one.
class Series {
 public:
  void add(double value) { values_.push_back(value); }

  Estimate mean() const;
  Estimate exp_of_mean() const;

  // Interpolates linearly between neighbours. `fraction` is from 0 to 1.
  double quantile(double fraction) const;

 private:
  std::vector<double> values_;
};

}  // namespace ternd::perplexity
