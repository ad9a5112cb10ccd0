#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <string>

namespace ternd::pictures {

// Bounds the pixels that are being decoded. A tenant decodes one picture at a time, and tenants
// take turns, so each waits for at most one picture of every other's. Thread-safe.
class DecodingRoom {
 public:
  explicit DecodingRoom(int64_t pixels) : capacity_(pixels) {}

  // Waits for its turn, and calls `decode`. It returns false, without the call, once `stop` is
  // requested. No picture may be larger than the room.
  bool run(const std::string& tenant, int64_t pixels, const std::stop_token& stop,
           const std::function<void()>& decode);

 private:
  struct Visit {
    std::string tenant;
    int64_t pixels = 0;
    bool is_in_line = false;  // its tenant has no earlier visit
    bool is_inside = false;
  };
  using Visits = std::list<Visit>;

  // The mutex is held for these.
  void leave(Visits::iterator visit);
  void admit();

  const int64_t capacity_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Visits visits_;  // those that are in line, in the order in which they joined it, and the rest
};

}  // namespace ternd::pictures
