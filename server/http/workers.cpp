#include "server/http/workers.h"

#include <tuple>

namespace ternd::http {

Workers::Workers(int threads, int threads_per_owner) : threads_per_owner_(threads_per_owner) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { run(); });
}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  news_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::post(const std::string& owner, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  lanes_[owner].waiting.push_back(std::move(task));
  news_.notify_one();
}

void Workers::run() {
  std::unique_lock lock(mutex_);
  for (Lane* lane = next_lane(); lane != nullptr || !closing_; lane = next_lane()) {
    if (lane == nullptr) {
      news_.wait(lock);
      continue;
    }
    const std::function<void()> task = std::move(lane->waiting.front());
    lane->waiting.pop_front();
    lane->last_turn = ++turns_;
    ++lane->running;
    if (next_lane() != nullptr) news_.notify_one();  // a lane that was at its limit
    lock.unlock();
    task();
    lock.lock();
    --lane->running;
  }
}

Workers::Lane* Workers::next_lane() {
  const auto rank = [](const Lane& lane) { return std::tie(lane.running, lane.last_turn); };
  Lane* next = nullptr;
  for (auto& [owner, lane] : lanes_) {
    if (lane.waiting.empty() || lane.running == threads_per_owner_) continue;
    if (next == nullptr || rank(lane) < rank(*next)) next = &lane;
  }
  return next;
}

}  // namespace ternd::http
