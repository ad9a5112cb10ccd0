#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace ternd {

// What a step with some number of drafts costs, in plain steps. The three estimates differ if that
// number of drafts has not been timed lately.
struct DraftCost {
  double optimistic = 1;  // low enough that available drafts are tried, and so timed
  double expected = 1;
  double pessimistic = 1;  // what the step's time limit is checked against
};

// Learns how drafts lengthen the steps of one size and depth of batch. It assumes no formula: by
// device and weight type, rows are free, costly, or paid for a tile at a time. `now` counts steps.
class VerifyCost {
 public:
  explicit VerifyCost(int most_drafts) : ratios_(most_drafts + 1) {}

  // Whether a plain step has been measured lately enough to compare others with.
  bool has_baseline(int64_t now) const;
  double plain_seconds() const;

  // A low estimate, from real plain steps alone, so that noise cannot pass for a gain from drafts.
  double least_plain_seconds() const { return std::min(last_plain_[0], last_plain_[1]); }

  // Fills `costs` for 0, 1, ... drafts beside `sequences` rows, up to twice the most yet timed.
  void estimate(int sequences, int64_t now, std::vector<DraftCost>& costs) const;

  void observe(int drafts, double seconds, int64_t now);

 private:
  static constexpr int kPlainTimes = 5;

  struct Ratio {
    double value = 1;
    int samples = 0;
    int64_t measured_at = 0;

    bool is_fresh(int64_t now) const;
    void add(double sample, int64_t now);
  };

  void observe_plain(double seconds);
  void add_plain_time(double seconds) { plain_times_[plain_count_++ % kPlainTimes] = seconds; }

  // The time of a plain step, as implied by each of the last few steps. These follow the machine's
  // changes of speed, so that the ratios reflect only what drafts add.
  std::array<double, kPlainTimes> plain_times_{};
  int64_t plain_count_ = 0;
  std::array<double, 2> last_plain_{};  // the times of the last two steps without drafts
  std::vector<Ratio> ratios_;  // a step's time over a plain step's, by the number of drafts
  int64_t last_step_at_ = 0;
  int steps_since_plain_ = 0;
};

}  // namespace ternd
