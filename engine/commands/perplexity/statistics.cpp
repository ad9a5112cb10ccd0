#include "engine/commands/perplexity/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/error.h"
#include "kernels/check.h"

namespace ternd::perplexity {

Distribution::Distribution(std::span<const float> logits)
    : logits_(logits),
      likeliest_(static_cast<Token>(std::ranges::max_element(logits) - logits.begin())) {
  const double largest = logits[likeliest_];
  double sum = 0;
  for (const float logit : logits) {
    if (!std::isfinite(logit)) fail("the model gave a logit that is not finite");
    sum += std::exp(logit - largest);
  }
  log_sum_ = largest + std::log(sum);
}

double Distribution::divergence_to(const Distribution& other) const {
  TERND_CHECK(logits_.size() == other.logits_.size());
  const auto vocabulary = static_cast<Token>(logits_.size());
  double sum = 0;
  for (Token token = 0; token < vocabulary; ++token) {
    const double own = logprob(token);
    sum += std::exp(own) * (own - other.logprob(token));
  }
  return std::max(sum, 0.0);
}

Estimate Series::mean() const {
  TERND_CHECK(!values_.empty());
  const auto count = static_cast<double>(values_.size());
  const double average = std::accumulate(values_.begin(), values_.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values_) squares += (value - average) * (value - average);
  return {average, std::sqrt(squares / std::max(count - 1, 1.0) / count)};
}

Estimate Series::exp_of_mean() const {
  const Estimate logarithm = mean();
  const double value = std::exp(logarithm.value);
  return {value, value * logarithm.standard_error};
}

double Series::quantile(double fraction) const {
  TERND_CHECK(!values_.empty());
  std::vector<double> sorted = values_;
  std::ranges::sort(sorted);
  const double place = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], place - static_cast<double>(below));
}

}  // namespace ternd::perplexity
