#pragma once

#include <array>

namespace ternd {

// What is known about a guess before it is checked.
struct Evidence {
  enum Source { kLookup, kGreedyModel, kSampledModel, kUnaskedModel, kSources };
  static constexpr int kGrades = 8;

  static Evidence of_match(int strength);
  static Evidence of_model(float probability, bool greedy);
  // Describes a guess that the drafter has not made yet.
  static Evidence before_asking(bool greedy) { return {kUnaskedModel, greedy ? 0 : 1}; }

  Source source = kLookup;
  int grade = 0;  // a bucket of the match's length, or of the drafter's probability
};

// For each source, the log-odds by which one sequence's guesses beat the engine's average.
using AcceptanceBias = std::array<double, Evidence::kSources>;

// Learns the chance that a guess is right, given that the guesses before it were. All requests
// share the rates, so that a new request starts from what the others have shown.
class Acceptance {
 public:
  Acceptance();

  // The result is always above 0 and below 1.
  double chance(const Evidence& evidence, const AcceptanceBias& bias) const;

  void observe(const Evidence& evidence, bool right, AcceptanceBias& bias);

 private:
  struct Rate {
    double value = 0;
    int trials = 0;
  };

  std::array<std::array<Rate, Evidence::kGrades>, Evidence::kSources> rates_;
};

}  // namespace ternd
