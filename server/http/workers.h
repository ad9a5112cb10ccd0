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

// A pool of threads that no one owner can fill. A free thread goes to the owner that has the
// fewest, and among equals to each in turn.
class Workers {
 public:
  Workers(int threads, int threads_per_owner);
  ~Workers();  // runs what is waiting first

  // From any thread. One owner's tasks start in order. `task` must not throw.
  void post(const std::string& owner, std::function<void()> task);

 private:
  struct Lane {
    std::deque<std::function<void()>> waiting;
    int running = 0;
    uint64_t last_turn = 0;
  };

  void run();
  Lane* next_lane();

  const int threads_per_owner_;
  std::mutex mutex_;
  std::condition_variable news_;
  std::map<std::string, Lane> lanes_;
  uint64_t turns_ = 0;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace ternd::http
