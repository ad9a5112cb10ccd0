#include "engine/commands/bench/profile.h"

#include <algorithm>
#include <map>

namespace ternd::bench {

ProfileRow Profile::total() const {
  ProfileRow sum;
  for (const ProfileRow& row : rows) {
    sum.launches += row.launches;
    sum.seconds += row.seconds;
    sum.idle_seconds += row.idle_seconds;
    sum.bytes += row.bytes;
  }
  return sum;
}

Profile make_profile(std::span<const OperationTime> operations, int steps, double seconds) {
  std::map<OperationShape, ProfileRow> sums;
  for (const OperationTime& time : operations) {
    ProfileRow& sum = sums[time.operation.shape];
    sum.launches += time.launches;
    sum.seconds += time.seconds;
    sum.idle_seconds += time.idle_seconds;
    sum.bytes += static_cast<double>(time.operation.bytes);
  }
  Profile profile{.step_seconds = seconds / steps};
  for (const auto& [shape, sum] : sums) {
    profile.rows.push_back({shape, sum.launches / steps, sum.seconds / steps,
                            sum.idle_seconds / steps, sum.bytes / steps});
  }
  std::ranges::sort(profile.rows, std::greater(), &ProfileRow::seconds);
  return profile;
}

}  // namespace ternd::bench
