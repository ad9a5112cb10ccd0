#include "engine/speculation/draft_limiter.h"

#include <algorithm>
#include <limits>

#include "engine/interface/scheduling_constants.h"
#include "engine/sequence/fair_share.h"

namespace ternd {
namespace {

// This lets a sequence save up for a tile of rows, but not for a lag that a reader would notice.
constexpr double kMostCredit = 2;

}  // namespace

double RunningUser::longest_step(double gain) const {
  return (1 + gain / sequences + credit) / kNeighbourSpeed;
}

void DraftLimiter::begin(std::span<Sequence* const> running) {
  users_.clear();
  user_of_.clear();
  for (const Sequence* sequence : running) {
    auto user = std::ranges::find(users_, sequence->placement.user, &RunningUser::node);
    if (user == users_.end()) user = users_.insert(user, {.node = sequence->placement.user});
    ++user->sequences;
    user->credit += sequence->speculation.credit;
    user_of_.push_back(static_cast<int>(user - users_.begin()));
  }
  for (RunningUser& user : users_) {
    const OwnerNode* tenant = user.node->parent;
    const auto is_same_tenant = [&](const RunningUser& other) {
      return other.node->parent == tenant;
    };
    user.weight =
        tenant->weight / static_cast<double>(std::ranges::count_if(users_, is_same_tenant));
    user.credit /= user.sequences;
  }
}

double DraftLimiter::spare_steps() const {
  double longest = std::numeric_limits<double>::infinity();
  for (const RunningUser& user : users_) longest = std::min(longest, user.longest_step(0));
  return longest - 1;
}

// A user that runs alone slows only itself, so it builds up no debt.
void DraftLimiter::record_step(Sequence& sequence, int tokens, double steps) const {
  double& credit = sequence.speculation.credit;
  credit = std::min(kMostCredit, credit + tokens - kNeighbourSpeed * steps);
  if (!is_shared()) credit = std::max(credit, 0.0);
}

}  // namespace ternd
