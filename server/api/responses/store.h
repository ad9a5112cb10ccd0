#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ternd::api::responses {

// An item of a response's input or output.
struct StoredItem {
  std::string id;  // empty for an item that a client wrote, since it cannot be referred to
  std::string json;
};

// The responses of one conversation share their items.
using StoredItems = std::vector<std::shared_ptr<const StoredItem>>;

struct StoredResponse {
  std::string id;
  std::string json;
  StoredItems items;  // the whole conversation, up to and including this response's output
};

// Keeps each tenant's responses in memory, apart from every other tenant's. Thread-safe.
class Store {
 public:
  using Clock = std::chrono::steady_clock;

  // Beyond `bytes` in all, the tenant that holds the most loses its oldest response. So no tenant
  // can push another below an equal share.
  Store(size_t bytes, double seconds) : capacity_(bytes), lifetime_(seconds) {}

  bool is_on() const { return capacity_ > 0; }

  // Gives false, and drops nothing, if the response is too large for its tenant's share.
  bool add(const std::string& tenant, StoredResponse response,
           Clock::time_point now = Clock::now());

  // These give null, or false, for an id that the tenant does not have. An item lasts as long as
  // any response that has it.
  std::shared_ptr<const StoredResponse> find(const std::string& tenant, std::string_view id,
                                             Clock::time_point now = Clock::now());
  std::shared_ptr<const StoredItem> find_item(const std::string& tenant, std::string_view id,
                                              Clock::time_point now = Clock::now());
  bool erase(const std::string& tenant, std::string_view id, Clock::time_point now = Clock::now());

  size_t bytes() const;

 private:
  struct Entry {
    std::shared_ptr<const StoredResponse> response;
    Clock::time_point added;
  };
  using Entries = std::list<Entry>;

  // The keys that are views point into the responses and the items.
  struct Account {
    void add(StoredResponse response, Clock::time_point now);
    void erase(Entries::iterator entry);

    Entries entries;  // the oldest first
    std::unordered_map<std::string_view, Entries::iterator> entry_with_id;
    std::unordered_map<std::string_view, std::shared_ptr<const StoredItem>> item_with_id;
    std::unordered_map<const StoredItem*, size_t> uses;
    size_t bytes = 0;
  };

  // The mutex is held for these.
  void expire(Clock::time_point now);
  Account* find_account(const std::string& tenant, Clock::time_point now);
  size_t bytes_held() const;
  bool fits_share(const std::string& tenant, size_t bytes) const;

  const size_t capacity_;
  const std::chrono::duration<double> lifetime_;
  mutable std::mutex mutex_;
  std::map<std::string, Account> accounts_;
};

}  // namespace ternd::api::responses
