#pragma once

#include <array>

namespace ternd {

// What is known about a guess before it is checked.
struct Evidence {
  enum Source { kLookup, kGreedyModel, kSampledModel, kUnaskedModel, kSources };
  static constexpr int kGrades = 8;

  static Evidence of_match(int strength);
  static Evidence of_model(float probability, bool greedy);
  // For a guess that the model is yet to make.
  static Evidence before_asking(bool greedy) { return {kUnaskedModel, greedy ? 0 : 1}; }

  Source source = kLookup;
  int grade = 0;
};

// How much likelier one sequence's guesses are than everybody's, in log-odds for each source.
using AcceptanceBias = std::array<double, Evidence::kSources>;

// Learns the chance that a guess is right, given that those before it were. The rates are the
// engine's, so that a new request starts from what the others have shown.
class Acceptance {
 public:
  Acceptance();

  // Always above 0 and below 1.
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
