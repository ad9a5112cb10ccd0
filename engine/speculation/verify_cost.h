#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace ternd {

// What a step with some number of drafts costs, in plain steps. The three differ where that number
// has not been measured lately.
struct DraftCost {
  double hoped = 1;  // low enough that drafts in hand get it measured
  double likely = 1;
  double most = 1;
};

// Learns how drafts lengthen the steps of one size and depth of batch. It assumes no formula: by
// device and weight type, rows are free, or dear, or paid for a tile at a time. `now` counts steps.
class VerifyCost {
 public:
  explicit VerifyCost(int most_drafts) : ratios_(most_drafts + 1) {}

  // Whether a plain step has been measured lately enough to compare others with.
  bool has_baseline(int64_t now) const;
  double plain_seconds() const;

  // For 0, 1, ... drafts beside `sequences` plain rows, up to about twice the most yet measured.
  void estimate(int sequences, int64_t now, std::vector<DraftCost>& costs) const;

  void observe(int drafts, double seconds, int64_t now);

 private:
  static constexpr int kLevels = 5;

  struct Ratio {
    double value = 1;
    int samples = 0;
    int64_t measured_at = 0;

    bool is_fresh(int64_t now) const;
    void add(double sample, int64_t now);
  };

  void observe_plain(double seconds);
  void add_level(double seconds) { levels_[level_count_++ % kLevels] = seconds; }

  // The time of a plain step, as each of the last steps implies it. This follows the machine's
  // drift, and leaves to the ratios only what the drafts add.
  std::array<double, kLevels> levels_{};
  int64_t level_count_ = 0;
  std::vector<Ratio> ratios_;  // by the number of drafts
  int64_t last_step_at_ = 0;
  int steps_since_plain_ = 0;
};

}  // namespace ternd
