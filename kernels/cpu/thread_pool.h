#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace ternd::cpu {

// Persistent workers for parallel loops, with the caller working too.
//
// Any thread may begin a loop. One that finds the workers taken runs its tasks alone, as thread 0,
// so no loop waits for another.
//
// A loop waits for its tasks and not for the workers, so a worker that is asleep, or has lost its
// core to another program, delays nothing that it has not begun.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // From now on, the calling thread's loops use the workers only while no other thread has been
  // using them. A model is loaded this way, so that it takes no threads from those that run.
  static void put_caller_in_background();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls body(task, thread) for each task in [0, tasks). Each thread takes a contiguous share in
  // order, which keeps its reads one stream, and then helps with the others' shares.
  //
  // If a task throws, some others may be left out. The first exception is thrown from here, once no
  // task is running.
  template <typename Body>
  void for_each(int tasks, const Body& body) {
    run(tasks, &body, [](const void* erased, int task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  struct alignas(64) Share {
    std::atomic<int> next = 0;
    int end = 0;
  };

  // A word that threads wait on: they spin for a moment, then sleep.
  class alignas(64) Signal {
   public:
    std::atomic<uint32_t> value = 0;

    void wait_while(uint32_t old);
    void wake();  // call this after a change of `value`

   private:
    std::atomic<int> sleepers_ = 0;
  };

  static constexpr uint32_t kOpen = 1U << 31;

  void run(int tasks, const void* body, Call call);
  bool may_use_workers();
  void work(int thread);
  bool try_join();
  void take_tasks(int thread);
  void abandon_loop();
  void stop();

  std::mutex driver_;  // held by the thread whose loop the workers serve
  std::atomic<std::chrono::steady_clock::time_point> foreground_until_{};
  Signal loops_;   // the number of loops that have begun
  Signal joined_;  // workers inside the present loop, plus kOpen while others may join
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;  // written by the thread that sets `has_failed_`
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
};

}  // namespace ternd::cpu
