#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace ternd::http {

// Counts of tasks that may run at once.
struct WorkerLimits {
  int shared = 6;     // beyond these, only an owner with no running task may start one
  int per_owner = 4;  // so that an owner's few slow tasks do not hold up its quick ones
  int large = 3;      // at most one for each owner; such a task can take hundreds of megabytes
  int all = 32;
};

// A pool of threads that a few owners cannot fill. A free thread goes to the owner that has the
// fewest, and among equals to each in turn.
class Workers {
 public:
  explicit Workers(const WorkerLimits& limits = {});
  ~Workers();  // runs what is waiting first

  // Any thread may call it. One owner's tasks of one size start in order. `task` must not throw.
  void post(const std::string& owner, std::function<void()> task, bool is_large = false);

 private:
  // One owner's waiting tasks.
  struct Lane {
    std::deque<std::function<void()>> small;
    std::deque<std::function<void()>> large;
    int running = 0;
    bool runs_large = false;
    uint64_t last_turn = 0;
  };

  struct Turn {
    Lane* lane;
    bool is_large;
    std::function<void()> task;
  };

  void run();
  void hand_out_turns();
  void add_thread();
  Lane* next_lane();
  bool may_start_large(const Lane& lane) const;

  const WorkerLimits limits_;
  std::mutex mutex_;
  std::condition_variable news_;
  std::map<std::string, Lane> lanes_;
  std::deque<Turn> due_;  // tasks that wait only for a thread to wake; they count as running
  int running_ = 0;
  int running_large_ = 0;
  uint64_t turns_ = 0;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace ternd::http
