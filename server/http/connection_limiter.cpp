#include "server/http/connection_limiter.h"

#include <utility>

namespace ternd::http {
namespace {

// Without it, newcomers to a full listener would evict each other before any had been heard.
constexpr auto kTimeToSpeak = std::chrono::seconds(1);

}  // namespace

Seats::Seat::Seat(Seats& seats, std::function<void()> evict)
    : seats_(seats),
      evict_(std::move(evict)),
      safe_until_(Clock::now() + kTimeToSpeak),
      place_(seats.spare_.insert(seats.spare_.end(), this)) {}

Seats::Seat::~Seat() { leave(); }

void Seats::Seat::rest() {
  leave();
  safe_until_ = {};
  place_ = seats_.spare_.insert(seats_.spare_.end(), this);
}

bool Seats::Seat::occupy(const std::string& owner, bool has_neighbours) {
  int& count = seats_.occupied_by_owner_[owner];
  if (has_neighbours && count >= seats_.count_ - seats_.occupied_) return false;
  leave();
  owners_count_ = &count;
  ++count;
  ++seats_.occupied_;
  return true;
}

void Seats::Seat::leave() {
  if (owners_count_ == nullptr) {
    seats_.spare_.erase(place_);
    return;
  }
  --*std::exchange(owners_count_, nullptr);
  --seats_.occupied_;
}

bool Seats::make_room() {
  if (occupied_ + std::ssize(spare_) < count_) return true;
  if (spare_.empty() || Clock::now() < spare_.front()->safe_until_) return false;
  const std::function<void()> evict = std::move(spare_.front()->evict_);
  evict();
  return true;
}

}  // namespace ternd::http
