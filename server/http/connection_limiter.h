#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>

#include "server/http/handler.h"

namespace ternd::http {

// Shares a listener's connections, so that neither one owner's requests nor anybody's idle
// connections can keep others out. For the network thread only.
class ConnectionLimiter {
 public:
  // Counts one connection, until it is destroyed. A connection is idle, and may be evicted, except
  // while it is assigned to the owner of a request.
  class Entry {
   public:
    // `evict` must destroy the entry.
    Entry(ConnectionLimiter& limiter, std::function<void()> evict);
    ~Entry();
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

    // Of all the idle connections, this one will be evicted last.
    void mark_idle();

    // Gives false if there are other owners, and this one already has as many connections as are
    // left for them.
    bool assign(const std::string& owner, bool has_other_owners);

   private:
    friend class ConnectionLimiter;

    void uncount();

    ConnectionLimiter& limiter_;
    std::function<void()> evict_;
    Clock::time_point safe_until_;
    std::list<Entry*>::iterator place_;  // while it is idle
    int* owners_count_ = nullptr;        // while it is assigned
  };

  explicit ConnectionLimiter(int limit) : limit_(limit) {}

  // Gives whether one more connection fits. If need be, it evicts the one that is idle longest.
  bool make_room();

 private:
  const int limit_;
  int assigned_ = 0;
  std::map<std::string, int> assigned_by_owner_;
  std::list<Entry*> idle_;
};

}  // namespace ternd::http
