#include "kernels/cpu/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/check.h"
#include "kernels/rare_samplers.h"

namespace ternd::cpu {
namespace {

// Turns a row's logits into log-probabilities, even after the row has been adjusted.
class LogSoftmax {
 public:
  explicit LogSoftmax(const LogitRow& row)
      : peak_(row.first().logit), log_mass_(std::log(row.mass(Rank::last(), peak_))) {}

  float operator()(float logit) const {
    return std::isinf(logit) ? logit : static_cast<float>((logit - peak_) - log_mass_);
  }

 private:
  float peak_;
  double log_mass_;
};

void report_top(LogitRow& row, int count, const LogSoftmax& log_softmax, SampledToken& result) {
  const std::span<Rank> top = row.top(std::min(count, kMaxTopLogprobs));
  std::sort(top.begin(), top.end());
  for (const Rank& rank : top)
    result.top[result.top_count++] = {rank.token, log_softmax(rank.logit)};
}

bool holds(std::span<const float> logits, Token token) {
  return token >= 0 && token < std::ssize(logits);
}

Token lowest_allowed(std::span<const uint64_t> allowed) {
  for (int word = 0; word < std::ssize(allowed); ++word) {
    if (allowed[word] != 0) return word * 64 + std::countr_zero(allowed[word]);
  }
  return 0;
}

Rank end_of_min_p(float min_p, Rank leader) {
  return min_p > 0 ? Rank::below(leader.logit + std::log(std::min(min_p, 1.0F))) : Rank::last();
}

}  // namespace

SampledToken Sampler::sample(std::span<const float> logits, const SampleRequest& request) {
  TERND_CHECK(holds(logits, request.forced.value_or(0)));
  for (const LogitAdjustment& entry : request.adjustments) TERND_CHECK(holds(logits, entry.token));
  row_.assign(logits);

  SampledToken result;
  std::optional<LogSoftmax> log_softmax;
  if (request.forced || (request.top_logprobs && !reports_shortlist(request))) {
    log_softmax.emplace(row_);
    report_top(row_, request.top_logprobs.value_or(0), *log_softmax, result);
  }
  if (request.forced) {
    result.token = *request.forced;
  } else {
    adjust(request.adjustments);
    if (!request.allowed.empty()) row_.keep_only(request.allowed);
    // If every token is banned, one is let back in, and is then all that there is to draw.
    Rank leader = row_.first();
    if (!(leader < Rank::last())) {
      leader = {0, lowest_allowed(request.allowed)};
      row_.set(leader.token, leader.logit);
    }
    if (needs_shortlist(request)) {
      choose_from_shortlist(request, leader, result);
    } else {
      result.token = choose(request, leader);
    }
  }
  if (log_softmax) result.logprob = (*log_softmax)(LogitRow::sanitize(logits[result.token]));
  return result;
}

void Sampler::adjust(std::span<const LogitAdjustment> adjustments) {
  for (const auto& [token, penalty, offset] : adjustments) {
    const float logit = row_[token];
    row_.set(token, (logit > 0 ? logit / penalty : logit * penalty) + offset);
  }
}

// What top-n-sigma and top-k leave.
Rank Sampler::end_of_top(const SampleRequest& request, Rank leader) {
  const Rank end = request.top_k > 0 ? row_.top(request.top_k).back().next() : Rank::last();
  const float sigmas = request.rare.top_n_sigma;
  return sigmas > 0 ? std::min(end, row_.end_of_sigmas(leader.logit, sigmas)) : end;
}

Token Sampler::choose(const SampleRequest& request, Rank leader) {
  const bool may_draw = request.temperature > 0 && request.top_p > 0;
  if (!may_draw) return leader.token;

  Rank end = end_of_top(request, leader);
  const bool has_nucleus = request.top_p < 1;
  const double nucleus_mass = has_nucleus ? request.top_p * row_.mass(end, leader.logit) : 0;
  end = std::min(end, end_of_min_p(request.min_p, leader));

  // The nucleus's edge is never searched for. The winner of a larger set wins every subset that
  // holds it, and a winner outside the nucleus rules out all that follow it. That takes
  // 1 - ln(top_p) rounds on average at temperature 1, and about ln(vocabulary) at worst.
  const SamplingNoise noise(request.seed, request.position);
  while (true) {
    const Rank winner = row_.draw(leader, end, request.temperature, noise);
    if (!has_nucleus || row_.mass(winner, leader.logit) < nucleus_mass) return winner.token;
    end = winner;
  }
}

// Top-p and min-p both cut the end off, so min-p can go first once top-p knows the mass. Without
// typical sampling, what min-p drops is then never copied.
void Sampler::make_shortlist(const SampleRequest& request, Rank leader) {
  const Rank end = end_of_top(request, leader);
  const bool is_typical = request.rare.typical_p < 1;
  const Rank copied = is_typical ? end : std::min(end, end_of_min_p(request.min_p, leader));
  shortlist_.assign(row_, copied, leader.logit);
  if (is_typical) shortlist_.keep_typical(request.rare.typical_p);
  if (request.top_p < 1) {
    const double mass = copied < end ? row_.mass(end, leader.logit) : shortlist_.mass();
    shortlist_.keep_mass(request.top_p * mass);
  }
  shortlist_.keep_before(end_of_min_p(request.min_p, shortlist_.first()));
  if (excludes_top_choices(request)) shortlist_.exclude_top_choices(request.rare.xtc_threshold);
}

void Sampler::choose_from_shortlist(const SampleRequest& request, Rank leader,
                                    SampledToken& result) {
  make_shortlist(request, leader);
  const Rank first = shortlist_.first();
  double temperature = shortlist_.dynamic_temperature(request.temperature, request.rare);
  if (temperature <= 0) {
    shortlist_.keep_before(first.next());
    temperature = 1;
  }
  const SamplingNoise noise(request.seed, request.position);
  result.token = row_.draw(first, shortlist_.end(), temperature, noise).token;
  if (reports_shortlist(request)) shortlist_.report(temperature, *request.top_logprobs, result);
}

}  // namespace ternd::cpu
