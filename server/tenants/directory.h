#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/http/handler.h"
#include "server/tenants/caller.h"

namespace ternd {

// Tells from a request's headers who sent it. Thread-safe.
class Directory {
 public:
  // With no tenants, every client on loopback is one admin tenant, and no other is let in.
  explicit Directory(std::vector<Tenant> tenants);

  // While there are no tenants, these let other machines be that tenant too: with a key, or with
  // none.
  void admit_other_machines(std::vector<KeyHash> keys);
  void open_to_other_machines() { is_open_ = true; }

  // Callers that were identified before keep their tenant as it was. Throws an Error, and changes
  // nothing, rather than open a server that has tenants.
  void replace(std::vector<Tenant> tenants);

  // Gives nothing if the request needs a key, and no header has a valid one.
  std::optional<Caller> identify(const http::RequestHead& head) const;

  std::vector<std::string> names() const;
  size_t size() const;  // 0 with no tenants

  using Tenants = std::shared_ptr<const std::vector<Tenant>>;
  Tenants current() const;

 private:
  mutable std::mutex mutex_;
  Tenants tenants_;
  Tenants implicit_tenant_;  // the one tenant of a server that has none
  std::atomic<bool> is_open_ = false;
};

// The id of the key that a request presents, whether or not anybody holds it. It is empty if there
// is no key. If two headers have different keys, a comma joins their ids.
std::string presented_key_id(const http::RequestHead& head);

}  // namespace ternd
