#include "server/http/quota.h"

#include <utility>

namespace ternd::http {

Quota::Hold::Hold(Quota& quota, const std::string& owner) : quota_(quota) {
  const std::lock_guard lock(quota_.mutex_);
  account_ = &quota_.accounts_[owner];
}

Quota::Hold::~Hold() {
  const std::lock_guard lock(quota_.mutex_);
  if (wake_) account_->line.remove(this);
  account_->held -= held_;
  if (held_ > 0) serve_line();
}

bool Quota::Hold::try_take(size_t bytes) {
  const std::lock_guard lock(quota_.mutex_);
  return take_if_room(bytes);
}

void Quota::Hold::take_in_turn(size_t bytes, Wake wake) {
  const std::lock_guard lock(quota_.mutex_);
  if (take_if_room(bytes)) return;
  wanted_ = bytes;
  wake_ = std::move(wake);
  account_->line.push_back(this);
}

bool Quota::Hold::is_waiting() const {
  const std::lock_guard lock(quota_.mutex_);
  return wake_ != nullptr;
}

void Quota::Hold::resize(size_t bytes) {
  const std::lock_guard lock(quota_.mutex_);
  account_->held = account_->held - held_ + bytes;
  if (std::exchange(held_, bytes) > bytes) serve_line();
}

bool Quota::Hold::take_if_room(size_t bytes) {
  if (account_->held + bytes > quota_.bytes_per_owner_) return false;
  account_->held += bytes;
  held_ += bytes;
  return true;
}

// A hold that fits may pass one that does not, so that a huge request holds up no ordinary ones.
void Quota::Hold::serve_line() {
  account_->line.remove_if([](Hold* waiting) {
    if (!waiting->take_if_room(waiting->wanted_)) return false;
    std::exchange(waiting->wake_, nullptr)();
    return true;
  });
}

}  // namespace ternd::http
