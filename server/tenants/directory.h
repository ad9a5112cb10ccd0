#pragma once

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
  // With no tenants the server is open: everyone is one admin tenant.
  explicit Directory(std::vector<Tenant> tenants);

  // Callers that were identified before keep their tenant as it was. Throws an Error, and changes
  // nothing, rather than open a server that has tenants.
  void replace(std::vector<Tenant> tenants);

  // Nothing if no header has a tenant's key.
  std::optional<Caller> identify(const http::RequestHead& head) const;

  std::vector<std::string> names() const;

 private:
  std::shared_ptr<const std::vector<Tenant>> current() const;

  mutable std::mutex mutex_;
  std::shared_ptr<const std::vector<Tenant>> tenants_;
};

}  // namespace ternd
