#include "kernels/cpu/thread_pool.h"

#include <chrono>
#include <utility>

#include "kernels/os/os.h"

namespace ternd::cpu {
namespace {

// Long enough to bridge the gap between two steps, and short enough to leave idle cores to others.
constexpr std::chrono::microseconds kSpinTime{300};

// Longer than a loop of a step, or the gap between two.
constexpr std::chrono::milliseconds kForegroundTime{250};

thread_local bool is_in_background = false;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void ThreadPool::Signal::wait_while(uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 64; ++spin) {
      if (value != old) return;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  ++sleepers_;
  while (value == old) os::wait_for_change(value, old);
  --sleepers_;
}

void ThreadPool::Signal::wake() {
  if (sleepers_ > 0) os::wake_all(value);
}

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back(&ThreadPool::work, this, thread);
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++loops_.value;
  loops_.wake();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::put_caller_in_background() { is_in_background = true; }

bool ThreadPool::may_use_workers() {
  const auto now = std::chrono::steady_clock::now();
  if (is_in_background) return now >= foreground_until_.load(std::memory_order_relaxed);
  foreground_until_.store(now + kForegroundTime, std::memory_order_relaxed);
  return true;
}

void ThreadPool::run(int tasks, const void* body, Call call) {
  std::unique_lock driving(driver_, std::defer_lock);
  if (tasks <= 1 || workers_.empty() || !may_use_workers() || !driving.try_lock()) {
    for (int task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }
  body_ = body;
  call_ = call;
  for (int thread = 0; thread < threads(); ++thread) {
    const auto boundary = [&](int64_t index) {
      return static_cast<int>(index * tasks / threads());
    };
    shares_[thread].next.store(boundary(thread), std::memory_order_relaxed);
    shares_[thread].end = boundary(thread + 1);
  }
  joined_.value = kOpen;
  ++loops_.value;
  loops_.wake();
  take_tasks(0);
  for (uint32_t inside = joined_.value -= kOpen; inside != 0; inside = joined_.value) {
    joined_.wait_while(inside);
  }
  if (has_failed_) {
    has_failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::work(int thread) {
  for (uint32_t seen = 0;;) {
    loops_.wait_while(seen);
    seen = loops_.value;
    if (stopping_) return;
    if (!try_join()) continue;
    take_tasks(thread);
    if (--joined_.value == 0) joined_.wake();
  }
}

bool ThreadPool::try_join() {
  uint32_t state = joined_.value;
  while ((state & kOpen) != 0) {
    if (joined_.value.compare_exchange_weak(state, state + 1)) return true;
  }
  return false;
}

void ThreadPool::take_tasks(int thread) {
  try {
    for (int i = 0; i < threads(); ++i) {
      Share& share = shares_[(thread + i) % threads()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) call_(body_, task, thread);
      }
    }
  } catch (...) {
    if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    abandon_loop();
  }
}

void ThreadPool::abandon_loop() {
  for (Share& share : shares_) share.next.store(share.end, std::memory_order_relaxed);
}

}  // namespace ternd::cpu
