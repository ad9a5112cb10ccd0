#include "kernels/cpu/shortlist.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <iterator>
#include <utility>

namespace ternd::cpu {

void Shortlist::assign(const LogitRow& row, Rank end, float peak) {
  peak_ = peak;
  entries_.clear();
  entries_.reserve(row.capacity());
  row.for_each_before(end, [&](Rank rank) {
    entries_.push_back({rank, std::exp(rank.logit - peak_)});
  });
}

Rank Shortlist::first() const {
  return std::ranges::min_element(entries_, std::less(), &Entry::rank)->rank;
}

Rank Shortlist::end() const {
  return std::ranges::max_element(entries_, std::less(), &Entry::rank)->rank.next();
}

double Shortlist::mass() const {
  double sum = 0;
  for (const Entry& entry : entries_) sum += entry.mass;
  return sum;
}

double Shortlist::mean_logit() const {
  double sum = 0;
  for (const Entry& entry : entries_) sum += entry.mass * (entry.rank.logit - peak_);
  return sum / mass();
}

// Gives the entry at which the running mass first is enough, or else the last. The order is that of
// `key`, which is a distance between logits, and then of rank. A histogram leaves one bucket in
// doubt, and each round then halves that.
template <typename Key, typename IsEnough>
Shortlist::Entry Shortlist::last_needed(Key key, IsEnough is_enough) {
  constexpr int kBuckets = 1024;
  constexpr double kFarthest = 64;  // what lies beyond has next to no mass
  double largest = 0;
  for (const Entry& entry : entries_) largest = std::max(largest, key(entry));
  const double scale = (kBuckets - 1) / std::clamp(largest, 1e-30, kFarthest);
  const auto bucket_of = [&](const Entry& entry) {
    return static_cast<int>(std::min(key(entry) * scale, kBuckets - 1.0));
  };
  std::array<double, kBuckets> masses{};
  for (const Entry& entry : entries_) masses[bucket_of(entry)] += entry.mass;
  int bucket = 0;  // the latest that has any mass
  double before = 0;
  for (int next = 1; next < kBuckets; ++next) {
    if (masses[next] == 0) continue;
    if (masses[bucket] > 0 && is_enough(before + masses[bucket])) break;
    before += masses[std::exchange(bucket, next)];
  }

  in_doubt_.clear();
  std::ranges::copy_if(entries_, std::back_inserter(in_doubt_),
                       [&](const Entry& entry) { return bucket_of(entry) == bucket; });
  const auto precedes = [&](const Entry& a, const Entry& b) {
    return key(a) != key(b) ? key(a) < key(b) : a.rank < b.rank;
  };
  auto low = in_doubt_.begin();
  auto high = in_doubt_.end();
  while (high - low > 1) {
    const auto middle = low + (high - low) / 2;
    std::nth_element(low, middle, high, precedes);
    double sum = before;
    for (auto entry = low; entry != middle; ++entry) sum += entry->mass;
    if (is_enough(sum)) {
      high = middle;
    } else {
      low = middle;
      before = sum;
    }
  }
  return *low;
}

void Shortlist::keep_before(Rank place) {
  std::erase_if(entries_, [place](const Entry& entry) { return !(entry.rank < place); });
}

void Shortlist::keep_mass(double wanted) {
  const Entry last = last_needed([this](const Entry& entry) { return peak_ - entry.rank.logit; },
                                 [wanted](double sum) { return sum >= wanted; });
  keep_before(last.rank.next());
}

// A token's surprise differs from the entropy by as much as its logit does from the mean.
void Shortlist::keep_typical(float typical_p) {
  const double mean = mean_logit();
  const double wanted = typical_p * mass();
  const auto distance = [&](const Entry& entry) {
    return std::abs(entry.rank.logit - peak_ - mean);
  };
  const double radius =
      distance(last_needed(distance, [wanted](double sum) { return sum > wanted; }));
  std::erase_if(entries_, [&](const Entry& entry) { return distance(entry) > radius; });
}

void Shortlist::exclude_top_choices(float threshold) {
  const double least = threshold * mass();
  Rank leader = first();
  for (const Entry& entry : entries_) {
    if (entry.mass >= least) leader = std::max(leader, entry.rank);
  }
  std::erase_if(entries_, [leader](const Entry& entry) { return entry.rank < leader; });
}

double Shortlist::dynamic_temperature(double temperature, const RareSamplers& rare) const {
  if (rare.dynatemp_range <= 0 || entries_.size() == 1) return temperature;
  const double entropy = std::max(std::log(mass()) - mean_logit(), 0.0);
  const double lowest = std::max(temperature - rare.dynatemp_range, 0.0);
  return lowest + (temperature + rare.dynatemp_range - lowest) *
                      std::pow(entropy / std::log(entries_.size()), rare.dynatemp_exponent);
}

void Shortlist::report(double temperature, int count, SampledToken& result) {
  const double peak = first().logit;
  const auto scaled = [&](const Entry& entry) { return (entry.rank.logit - peak) / temperature; };
  double sum = 0;
  for (const Entry& entry : entries_) sum += std::exp(scaled(entry));
  const double log_sum = std::log(sum);
  const auto logprob = [&](const Entry& entry) {
    return static_cast<float>(scaled(entry) - log_sum);
  };

  result.logprob = logprob(*std::ranges::find(entries_, result.token,
                                              [](const Entry& entry) { return entry.rank.token; }));
  result.top_count = std::min({count, kMaxTopLogprobs, static_cast<int>(entries_.size())});
  std::ranges::partial_sort(entries_, entries_.begin() + result.top_count, std::less(),
                            &Entry::rank);
  for (int i = 0; i < result.top_count; ++i) {
    result.top[i] = {entries_[i].rank.token, logprob(entries_[i])};
  }
}

}  // namespace ternd::cpu
