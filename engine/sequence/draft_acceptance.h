#pragma once

#include <array>

namespace ternd {

// How a drafter with weights guesses. A model may have one drafter of each style.
enum class DrafterStyle { kTokens, kBlocks };
inline constexpr int kDrafterStyles = 2;

// What is known about a guess before it is checked.
struct Evidence {
  // clang-format off
  enum Source {
    kLookup, kRecalled, kDictated,
    kGreedyModel, kSampledModel, kUnaskedModel,
    kGreedyBlock, kSampledBlock, kUnaskedBlock,
    kSources
  };
  // clang-format on
  static constexpr int kGrades = 8;

  // The grades of kDictated. The last dictated token may be only the start of the model's.
  enum { kPlainlyDictated, kDictatedWithSpace, kDictatedLast };

  // A match is recalled if it is in an earlier request's reply.
  static Evidence of_match(int strength, bool is_recalled);
  static Evidence of_dictated(bool has_chosen_space, bool is_last);
  static Evidence of_model(DrafterStyle style, float probability, bool greedy);
  // Describes a guess that the drafter has not made yet.
  static Evidence before_asking(DrafterStyle style, bool greedy) {
    return {style == DrafterStyle::kTokens ? kUnaskedModel : kUnaskedBlock, greedy ? 0 : 1};
  }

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
