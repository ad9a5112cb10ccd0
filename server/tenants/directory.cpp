#include "server/tenants/directory.h"

#include <openssl/crypto.h>

#include "engine/error.h"
#include "server/config/values.h"
#include "server/tenants/keys.h"
#include "server/text/utf8.h"

namespace ternd {
namespace {

constexpr size_t kMaxUserBytes = 256;

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return {};
  return trim(authorization.substr(kScheme.size()));
}

// Looks at every byte of every hash, so the time says nothing of how close a guess came.
const Tenant* find_holder(const std::vector<Tenant>& tenants, const KeyHash& hash) {
  const Tenant* holder = nullptr;
  for (const Tenant& tenant : tenants) {
    for (const KeyHash& known : tenant.keys) {
      if (CRYPTO_memcmp(known.data(), hash.data(), hash.size()) == 0) holder = &tenant;
    }
  }
  return holder;
}

std::string end_user(const Tenant& tenant, const http::RequestHead& head) {
  if (tenant.user_header.empty()) return {};
  const std::string_view name = head.header(tenant.user_header);
  return printable(to_valid_utf8(name.substr(0, kMaxUserBytes)));
}

}  // namespace

Directory::Directory(std::vector<Tenant> tenants)
    : tenants_(std::make_shared<const std::vector<Tenant>>(std::move(tenants))) {}

void Directory::replace(std::vector<Tenant> tenants) {
  const std::lock_guard lock(mutex_);
  // A file that is caught half written may well be empty.
  if (tenants.empty() && !tenants_->empty()) {
    fail("there are no tenants, and only a restart can open the server to all");
  }
  tenants_ = std::make_shared<const std::vector<Tenant>>(std::move(tenants));
}

std::optional<Caller> Directory::identify(const http::RequestHead& head) const {
  const auto tenants = current();
  if (tenants->empty()) {
    return Caller{
        std::make_shared<const Tenant>(Tenant{.name = std::string(kDefaultTenant), .admin = true})};
  }
  // Some clients send both, with a placeholder in one.
  for (const std::string_view key :
       {bearer_token(head.header("authorization")), head.header("x-api-key")}) {
    if (key.empty()) continue;
    const KeyHash hash = hash_key(key);
    if (const Tenant* tenant = find_holder(*tenants, hash)) {
      return Caller{std::shared_ptr<const Tenant>(tenants, tenant), key_id(hash),
                    end_user(*tenant, head)};
    }
  }
  return std::nullopt;
}

std::vector<std::string> Directory::names() const {
  const auto tenants = current();
  std::vector<std::string> all;
  for (const Tenant& tenant : *tenants) all.push_back(tenant.name);
  if (all.empty()) all.emplace_back(kDefaultTenant);
  return all;
}

std::shared_ptr<const std::vector<Tenant>> Directory::current() const {
  const std::lock_guard lock(mutex_);
  return tenants_;
}

}  // namespace ternd
