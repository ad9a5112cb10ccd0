#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "kernels/types.h"

namespace ternd {

// Keeps a coarse clock from reporting a free step.
inline constexpr double kShortestStepSeconds = 1e-7;

// The kernels are fastest on whole tiles of rows.
inline constexpr int kSmallTile = 4;
inline constexpr int kLargeTile = 64;

// Puts a count into a class, by powers of two.
constexpr int bits_in(int64_t value) { return static_cast<int>(std::bit_width<uint64_t>(value)); }

// What a step's time depends on.
struct StepWork {
  int rows = 0;
  int sampled_rows = 0;
  int64_t cached_tokens = 0;   // earlier tokens that attention reads, summed over the segments
  int64_t attended_pairs = 0;  // (row, position) pairs that attention scores

  void add_row(Position position, bool starts_segment, bool sampled) {
    ++rows;
    sampled_rows += sampled ? 1 : 0;
    cached_tokens += starts_segment ? position : 0;
    attended_pairs += position + 1;
  }
};

// Learns the time of a step as a sum of terms with non-negative coefficients, by least squares on
// the error relative to the measured time. For a step that stalled, however long, that error is
// below 1, so outliers hardly count.
class StepCostModel {
 public:
  void observe(const StepWork& work, double seconds);

  // Updates the coefficients. It takes some microseconds, so it is not part of `observe`.
  void fit();

  // Returns seconds, or 0 until something has been observed and fitted.
  double predict(const StepWork& work) const;

 private:
  static constexpr int kTerms = 8;
  static constexpr int kRowClasses = 12;
  static constexpr int kDepthClasses = 5;
  static constexpr int kClasses = kRowClasses * kDepthClasses;
  using Terms = std::array<double, kTerms>;

  // The normal equations: products * coefficients = sums.
  struct Moments {
    std::array<Terms, kTerms> products{};
    Terms sums{};
    int64_t last_step = 0;
  };

  static Terms terms_of(const StepWork& work);
  static int class_of(const StepWork& work);
  double weight_of(const Moments& moments) const;

  // Steps are grouped in classes by size and depth. A new step displaces only older steps of its
  // own class, so that an hour of decoding does not erase what prompts cost.
  std::array<Moments, kClasses> classes_{};
  Terms coefficients_{};
  int64_t steps_ = 0;
};

}  // namespace ternd
