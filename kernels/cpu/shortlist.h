#pragma once

#include <vector>

#include "kernels/cpu/logit_row.h"
#include "kernels/sampling.h"

namespace ternd::cpu {

// A run of a row's tokens, which is never empty and never sorted: each method takes time that is
// linear in its length. reference::sample specifies the truncations.
class Shortlist {
 public:
  // Takes the tokens before `end`. Masses are relative to that of a token whose logit is `peak`.
  void assign(const LogitRow& row, Rank end, float peak);

  Rank first() const;
  Rank end() const;
  double mass() const;

  void keep_before(Rank place);
  void keep_mass(double wanted);  // the fewest leading tokens that have it
  void keep_typical(float typical_p);
  void exclude_top_choices(float threshold);

  double dynamic_temperature(double temperature, const RareSamplers& rare) const;

  // Fills in the log-probabilities of the result's token, and of the first `count`.
  void report(double temperature, int count, SampledToken& result);

 private:
  struct Entry {
    Rank rank;
    double mass;
  };

  double mean_logit() const;  // weighted by mass, and less `peak_`

  template <typename Key, typename IsEnough>
  Entry last_needed(Key key, IsEnough is_enough);

  std::vector<Entry> entries_;
  std::vector<Entry> in_doubt_;
  double peak_ = 0;
};

}  // namespace ternd::cpu
