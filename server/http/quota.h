#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <string>

#include "server/http/handler.h"

namespace ternd::http {

// Bounds the bytes of memory that each owner holds. Thread-safe.
class Quota {
  struct Account;

 public:
  // Holds some of an owner's bytes, until it is destroyed. It starts with none.
  class Hold {
   public:
    Hold(Quota& quota, const std::string& owner);
    ~Hold();
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    // Takes `bytes` more if they fit. On an overdrawn account it fails even for 0.
    bool try_take(size_t bytes);

    // Takes `bytes` more, at once or after a wait in line. `wake` is called when such a wait ends.
    void take_in_turn(size_t bytes, Wake wake);
    bool is_waiting() const;

    // Records memory that is in use already, and so may overdraw the account.
    void resize(size_t bytes);

   private:
    bool take_if_room(size_t bytes);
    void serve_line();

    Quota& quota_;
    Account* account_ = nullptr;
    size_t held_ = 0;
    size_t wanted_ = 0;
    Wake wake_;  // set while it waits
  };

  explicit Quota(size_t bytes_per_owner) : bytes_per_owner_(bytes_per_owner) {}

 private:
  struct Account {
    size_t held = 0;
    std::list<Hold*> line;
  };

  const size_t bytes_per_owner_;
  std::mutex mutex_;
  std::map<std::string, Account> accounts_;
};

}  // namespace ternd::http
