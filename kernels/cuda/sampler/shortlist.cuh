#pragma once

#include "kernels/cuda/sampler/ranked_row.cuh"

namespace ternd::cuda {

// A run of a row's tokens, from `leader` down to `floor`. It is never empty. As with RankedRow, all
// of a block's threads call each method. reference::sample specifies the truncations.
struct Shortlist {
  const RankedRow& row;
  Rank leader;
  Rank floor;

  template <typename Visit>
  __device__ void for_each(Visit visit) const {
    row.for_each_rank(floor, [&](Rank rank) {
      if (rank <= leader) visit(rank);
    });
  }

  __device__ float gap(Rank rank) const { return logit_of(rank) - logit_of(leader); }

  // The sum of term(rank), in one fixed order.
  template <typename Term>
  __device__ float sum(Term term) const {
    float own = 0;
    for_each([&](Rank rank) { own += term(rank); });
    return block_reduce<kRowThreads>(own, row.shared.masses, Summed());
  }

  // Relative to the leader's. Leaving that one out keeps the digits of a small remainder.
  __device__ float mass_after_leader() const {
    return sum([&](Rank rank) { return rank == leader ? 0 : expf(gap(rank)); });
  }

  __device__ float mean_gap(float mass) const {
    return sum([&](Rank rank) {
             const float weight = expf(gap(rank));
             return weight > 0 ? weight * gap(rank) : 0;
           }) /
           mass;
  }

  // Orders the tokens by key(rank), from the largest down. Gives a key from which they hold the
  // fraction `share` of the mass, or with `exceeds` more than that.
  template <typename Key>
  __device__ Rank key_with_share(float share, bool exceeds, float mass, Key key) const {
    const float scale = 0x1p30F / mass;
    const auto weight = [&](Rank rank) { return __float2int_rn(expf(gap(rank)) * scale); };
    int own = 0;
    for_each([&](Rank rank) { own += weight(rank); });
    const int total = block_reduce<kRowThreads>(own, row.shared.counts, Summed());
    const int count = count_of_share(share, total, exceeds);
    return row.select(Larger()(count, 1), [&](auto visit) {
      for_each([&](Rank rank) { visit(key(rank), weight(rank)); });
    });
  }

  // These give the first and the last token that pass a test, which one must.
  template <typename Test>
  __device__ Rank first_that(Test passes) const {
    Rank own = 0;
    for_each([&](Rank rank) { own = passes(rank) ? Larger()(own, rank) : own; });
    return block_reduce<kRowThreads>(own, row.shared.ranks, Larger());
  }

  template <typename Test>
  __device__ Rank last_that(Test passes) const {
    Rank inverted = 0;
    for_each([&](Rank rank) { inverted = passes(rank) ? Larger()(inverted, ~rank) : inverted; });
    return ~block_reduce<kRowThreads>(inverted, row.shared.ranks, Larger());
  }

  // A token's surprise differs from the entropy by as much as its logit does from the mean.
  __device__ void keep_typical(float typical_p) {
    const float mass = 1 + mass_after_leader();
    const float mean = mean_gap(mass);
    const auto nearness = [&](Rank rank) { return least_rank(sanitize(-fabsf(gap(rank) - mean))); };
    const Rank least = key_with_share(typical_p, true, mass, nearness);
    const auto is_kept = [&](Rank rank) { return nearness(rank) >= least; };
    const Rank first = first_that(is_kept);
    floor = last_that(is_kept);
    leader = first;
  }

  __device__ void keep_top_p(float top_p) {
    const float mass = 1 + mass_after_leader();
    floor = Larger()(floor, key_with_share(top_p, false, mass, [](Rank rank) { return rank; }));
  }

  __device__ void exclude_top_choices(float threshold) {
    const float least = threshold * (1 + mass_after_leader());
    leader = last_that([&](Rank rank) { return rank == leader || expf(gap(rank)) >= least; });
  }

  __device__ float dynamic_temperature(float temperature, float range, float exponent) const {
    const float count = sum([](Rank) { return 1.0F; });
    if (count == 1) return temperature;
    const float rest = mass_after_leader();
    const float entropy = log1pf(rest) - mean_gap(1 + rest);
    const float lowest = fmaxf(temperature - range, 0);
    return lowest + (temperature + range - lowest) * powf(entropy / logf(count), exponent);
  }
};

}  // namespace ternd::cuda
