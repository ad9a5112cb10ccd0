#include "server/pictures/decoding_room.h"

#include <algorithm>
#include <exception>

#include "kernels/check.h"

namespace ternd::pictures {

bool DecodingRoom::run(const std::string& tenant, int64_t pixels, const std::stop_token& stop,
                       const std::function<void()>& decode) {
  TERND_CHECK(pixels <= capacity_);
  std::unique_lock lock(mutex_);
  const bool is_first = std::ranges::find(visits_, tenant, &Visit::tenant) == visits_.end();
  const auto visit = visits_.insert(visits_.end(), {tenant, pixels, is_first});
  admit();
  const bool is_wanted =
      changed_.wait(lock, stop, [&] { return visit->is_inside; }) && !stop.stop_requested();
  std::exception_ptr failure;
  lock.unlock();
  try {
    if (is_wanted) decode();
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  leave(visit);
  if (failure) std::rethrow_exception(failure);
  return is_wanted;
}

// The tenant's next picture joins the line at its end.
void DecodingRoom::leave(Visits::iterator visit) {
  const Visit left = *visit;
  visits_.erase(visit);
  const auto next = std::ranges::find(visits_, left.tenant, &Visit::tenant);
  if (left.is_in_line && next != visits_.end()) {
    next->is_in_line = true;
    visits_.splice(visits_.end(), visits_, next);
  }
  admit();
}

void DecodingRoom::admit() {
  int64_t pixels = 0;
  for (Visit& visit : visits_) {
    if (!visit.is_in_line) continue;
    pixels += visit.pixels;
    if (pixels > capacity_) break;
    visit.is_inside = true;
  }
  changed_.notify_all();
}

}  // namespace ternd::pictures
