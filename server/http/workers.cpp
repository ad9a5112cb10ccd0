#include "server/http/workers.h"

#include <system_error>
#include <tuple>

#include "server/base/process.h"

namespace ternd::http {

Workers::Workers(const WorkerLimits& limits) : limits_(limits) {
  threads_.emplace_back([this] { run(); });
}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  news_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::post(const std::string& owner, std::function<void()> task, bool is_large) {
  const std::lock_guard lock(mutex_);
  Lane& lane = lanes_[owner];
  (is_large ? lane.large : lane.small).push_back(std::move(task));
  hand_out_turns();
}

void Workers::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    news_.wait(lock, [this] { return !due_.empty() || closing_; });
    if (due_.empty()) return;
    const Turn turn = std::move(due_.front());
    due_.pop_front();
    lock.unlock();
    turn.task();
    // Otherwise each thread's heap would stay as large as the largest task that it has run.
    if (turn.is_large) release_free_memory();
    lock.lock();
    --running_;
    --turn.lane->running;
    if (turn.is_large) {
      --running_large_;
      turn.lane->runs_large = false;
    }
    hand_out_turns();
  }
}

void Workers::hand_out_turns() {
  while (Lane* lane = next_lane()) {
    const bool is_large = may_start_large(*lane);
    auto& waiting = is_large ? lane->large : lane->small;
    due_.push_back({lane, is_large, std::move(waiting.front())});
    waiting.pop_front();
    lane->last_turn = ++turns_;
    ++lane->running;
    ++running_;
    if (is_large) {
      ++running_large_;
      lane->runs_large = true;
    }
    if (running_ > std::ssize(threads_) && !closing_) add_thread();
    news_.notify_one();
  }
}

void Workers::add_thread() {
  try {
    threads_.emplace_back([this] { run(); });
  } catch (const std::system_error&) {
    // The system allows no more threads, so the task waits for one that exists.
  }
}

Workers::Lane* Workers::next_lane() {
  if (running_ == limits_.all) return nullptr;
  const int most_per_owner = running_ < limits_.shared ? limits_.per_owner : 1;
  const auto rank = [](const Lane& lane) { return std::tie(lane.running, lane.last_turn); };
  Lane* next = nullptr;
  for (auto& [owner, lane] : lanes_) {
    if (lane.running >= most_per_owner || (lane.small.empty() && !may_start_large(lane))) continue;
    if (next == nullptr || rank(lane) < rank(*next)) next = &lane;
  }
  return next;
}

bool Workers::may_start_large(const Lane& lane) const {
  return !lane.large.empty() && !lane.runs_large && running_large_ < limits_.large;
}

}  // namespace ternd::http
