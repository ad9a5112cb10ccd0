#include "server/api/responses/store.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace ternd::api::responses {
namespace {

// For an object's own allocations, and its nodes in the maps.
constexpr size_t kBookkeepingBytes = 256;

size_t item_bytes(const StoredItem& item) { return kBookkeepingBytes + item.json.capacity(); }

size_t bytes_without_items(const StoredResponse& response) {
  return kBookkeepingBytes + response.json.capacity() +
         response.items.capacity() * sizeof(StoredItems::value_type);
}

}  // namespace

void Store::Account::add(StoredResponse response, Clock::time_point now) {
  entries.push_back({std::make_shared<const StoredResponse>(std::move(response)), now});
  const StoredResponse& kept = *entries.back().response;
  entry_with_id.emplace(kept.id, std::prev(entries.end()));
  bytes += bytes_without_items(kept);
  for (const auto& item : kept.items) {
    if (++uses[item.get()] > 1) continue;
    bytes += item_bytes(*item);
    if (!item->id.empty()) item_with_id.emplace(item->id, item);
  }
}

void Store::Account::erase(Entries::iterator entry) {
  const StoredResponse& response = *entry->response;
  for (const auto& item : response.items) {
    if (--uses[item.get()] > 0) continue;
    uses.erase(item.get());
    item_with_id.erase(item->id);
    bytes -= item_bytes(*item);
  }
  bytes -= bytes_without_items(response);
  entry_with_id.erase(response.id);
  entries.erase(entry);
}

bool Store::add(const std::string& tenant, StoredResponse response, Clock::time_point now) {
  size_t alone = bytes_without_items(response);
  for (const auto& item : response.items) alone += item_bytes(*item);
  const std::lock_guard lock(mutex_);
  expire(now);
  if (!fits_share(tenant, alone)) return false;
  Account& own = accounts_[tenant];
  own.add(std::move(response), now);
  // The new response stays, since `fits_share` found that the others can make room for it.
  const auto spare_bytes = [&](const auto& named) {
    return &named.second == &own && own.entries.size() == 1 ? 0 : named.second.bytes;
  };
  while (bytes_held() > capacity_) {
    Account& largest = std::ranges::max_element(accounts_, {}, spare_bytes)->second;
    largest.erase(largest.entries.begin());
  }
  return true;
}

std::shared_ptr<const StoredResponse> Store::find(const std::string& tenant, std::string_view id,
                                                  Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const Account* account = find_account(tenant, now);
  if (account == nullptr || !account->entry_with_id.contains(id)) return nullptr;
  return account->entry_with_id.at(id)->response;
}

std::shared_ptr<const StoredItem> Store::find_item(const std::string& tenant, std::string_view id,
                                                   Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const Account* account = find_account(tenant, now);
  if (account == nullptr || !account->item_with_id.contains(id)) return nullptr;
  return account->item_with_id.at(id);
}

bool Store::erase(const std::string& tenant, std::string_view id, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Account* account = find_account(tenant, now);
  if (account == nullptr || !account->entry_with_id.contains(id)) return false;
  account->erase(account->entry_with_id.at(id));
  return true;
}

size_t Store::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_held();
}

void Store::expire(Clock::time_point now) {
  for (auto& [tenant, account] : accounts_) {
    while (!account.entries.empty() && now - account.entries.front().added >= lifetime_) {
      account.erase(account.entries.begin());
    }
  }
  std::erase_if(accounts_, [](const auto& named) { return named.second.entries.empty(); });
}

Store::Account* Store::find_account(const std::string& tenant, Clock::time_point now) {
  expire(now);
  const auto found = accounts_.find(tenant);
  return found != accounts_.end() ? &found->second : nullptr;
}

size_t Store::bytes_held() const {
  size_t total = 0;
  for (const auto& [tenant, account] : accounts_) total += account.bytes;
  return total;
}

// Whether `bytes` fit once every other tenant is cut down to no more than that.
bool Store::fits_share(const std::string& tenant, size_t bytes) const {
  size_t total = bytes;
  for (const auto& [other, account] : accounts_) {
    if (other != tenant) total += std::min(account.bytes, bytes);
  }
  return total <= capacity_;
}

}  // namespace ternd::api::responses
