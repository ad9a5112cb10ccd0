#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>

#include "server/http/handler.h"

namespace ternd::http {

// Shares a listener's connections, so that neither an owner's requests nor anybody's idle
// connections can keep others out. For the network thread only.
class Seats {
 public:
  // One connection's place, until it is destroyed. It starts spare: with no owner's request.
  class Seat {
   public:
    // `evict` must destroy the seat.
    Seat(Seats& seats, std::function<void()> evict);
    ~Seat();
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;

    // Makes it spare, and the last of those to be evicted.
    void rest();

    // Keeps a spare one from eviction until `rest`. An owner that has neighbours is refused once it
    // has as many as it would leave them.
    bool occupy(const std::string& owner, bool has_neighbours);

   private:
    friend class Seats;

    void leave();

    Seats& seats_;
    std::function<void()> evict_;
    Clock::time_point safe_until_;
    std::list<Seat*>::iterator place_;  // while it is spare
    int* owners_count_ = nullptr;       // while it is not
  };

  explicit Seats(int count) : count_(count) {}

  // Whether there is room for one more, if need be at the cost of the one that is spare longest.
  bool make_room();

 private:
  const int count_;
  int occupied_ = 0;
  std::map<std::string, int> occupied_by_owner_;
  std::list<Seat*> spare_;
};

}  // namespace ternd::http
