#pragma once

#include <span>
#include <vector>

#include "engine/sequence/sequence.h"

namespace ternd {

// The sequences that one end user has in a step. A tenant that names no users has a single user.
struct RunningUser {
  const OwnerNode* node = nullptr;
  double weight = 0;  // its tenant's weight, divided among that tenant's running users
  int sequences = 0;
  double credit = 0;  // the mean over its sequences

  // The longest step that it can afford, in plain steps, if its drafts yield `gain` tokens.
  double longest_step(double gain) const;
};

// Drafts lengthen the step for everybody in it, so this keeps each user at kNeighbourSpeed of plain
// decoding or better. A sequence's credit is the number of tokens by which it is ahead of that.
class DraftLimiter {
 public:
  // Starts a step. A `candidate` below is an index into `running`.
  void begin(std::span<Sequence* const> running);

  std::span<const RunningUser> users() const { return users_; }
  int user_of(int candidate) const { return user_of_[candidate]; }
  bool is_shared() const { return users_.size() > 1; }

  // The extra time, in plain steps, that every user can afford even if no draft is right.
  double spare_steps() const;

  // Updates a sequence's credit with the tokens that it gained and the time taken, in plain steps.
  void record_step(Sequence& sequence, int tokens, double steps) const;

 private:
  std::vector<RunningUser> users_;
  std::vector<int> user_of_;
};

}  // namespace ternd
