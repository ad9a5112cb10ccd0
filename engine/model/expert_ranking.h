#pragma once

#include <span>
#include <vector>

namespace ternd {

// Decides which of one layer's experts are kept on the card: those that recent tokens chose most.
class ExpertRanking {
 public:
  static constexpr int kAbsent = -1;

  // The first experts start in the slots of their own numbers.
  ExpertRanking(int experts, int slots);

  int slot_of(int expert) const { return slots_[expert]; }

  // `tokens` says for each expert how many of a step's rows chose it.
  void count(std::span<const int> tokens, int rows);

  // Gives an absent expert the slot of the least used one that the step does not need, if that is
  // used less. Returns whether it did.
  bool admit(int expert, std::span<const int> tokens);

  void forget_uses();

 private:
  std::vector<int> slots_;    // by expert
  std::vector<int> holders_;  // by slot
  std::vector<float> uses_;   // by expert
};

}  // namespace ternd
