#include "server/http/connection_limiter.h"

#include <utility>

namespace ternd::http {
namespace {

// A new connection is safe from eviction for this long. Otherwise newcomers to a full listener
// would evict each other before any had sent its request.
constexpr auto kTimeToSpeak = std::chrono::seconds(1);

}  // namespace

ConnectionLimiter::Entry::Entry(ConnectionLimiter& limiter, std::function<void()> evict)
    : limiter_(limiter),
      evict_(std::move(evict)),
      safe_until_(Clock::now() + kTimeToSpeak),
      place_(limiter.idle_.insert(limiter.idle_.end(), this)) {}

ConnectionLimiter::Entry::~Entry() { uncount(); }

void ConnectionLimiter::Entry::mark_idle() {
  uncount();
  safe_until_ = {};
  place_ = limiter_.idle_.insert(limiter_.idle_.end(), this);
}

bool ConnectionLimiter::Entry::assign(const std::string& owner, bool has_other_owners) {
  int& count = limiter_.assigned_by_owner_[owner];
  if (has_other_owners && count >= limiter_.limit_ - limiter_.assigned_) return false;
  uncount();
  owners_count_ = &count;
  ++count;
  ++limiter_.assigned_;
  return true;
}

void ConnectionLimiter::Entry::uncount() {
  if (owners_count_ == nullptr) {
    limiter_.idle_.erase(place_);
    return;
  }
  --*std::exchange(owners_count_, nullptr);
  --limiter_.assigned_;
}

bool ConnectionLimiter::make_room() {
  if (assigned_ + std::ssize(idle_) < limit_) return true;
  if (idle_.empty() || Clock::now() < idle_.front()->safe_until_) return false;
  const std::function<void()> evict = std::move(idle_.front()->evict_);
  evict();
  return true;
}

}  // namespace ternd::http
