#include "server/tenants/directory.h"

#include <openssl/crypto.h>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "server/tenants/keys.h"

namespace ternd {
namespace {

constexpr size_t kMaxUserBytes = 256;

// llama-server also takes the key alone.
std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return authorization;
  return trim(authorization.substr(kScheme.size()));
}

// Some clients send both headers, with a placeholder in one.
std::vector<KeyHash> presented_keys(const http::RequestHead& head) {
  std::vector<KeyHash> hashes;
  for (const std::string_view key :
       {bearer_token(head.header("authorization")), head.header("x-api-key")}) {
    if (key.empty()) continue;
    const KeyHash hash = hash_key(key);
    if (hashes.empty() || hashes.back() != hash) hashes.push_back(hash);
  }
  return hashes;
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
    : tenants_(std::make_shared<const std::vector<Tenant>>(std::move(tenants))) {
  admit_other_machines({});
}

void Directory::admit_other_machines(std::vector<KeyHash> keys) {
  const Tenant tenant{.name = std::string(kDefaultTenant), .keys = std::move(keys), .admin = true};
  const std::lock_guard lock(mutex_);
  implicit_tenant_ = std::make_shared<const std::vector<Tenant>>(1, tenant);
}

void Directory::replace(std::vector<Tenant> tenants) {
  const std::lock_guard lock(mutex_);
  // A file that is caught half written may well be empty.
  if (tenants.empty() && !tenants_->empty()) {
    fail("there are no tenants, and only a restart can open the server");
  }
  tenants_ = std::make_shared<const std::vector<Tenant>>(std::move(tenants));
}

std::optional<Caller> Directory::identify(const http::RequestHead& head) const {
  std::unique_lock lock(mutex_);
  const bool has_tenants = !tenants_->empty();
  const Tenants tenants = has_tenants ? tenants_ : implicit_tenant_;
  lock.unlock();
  for (const KeyHash& hash : presented_keys(head)) {
    if (const Tenant* tenant = find_holder(*tenants, hash)) {
      return Caller{std::shared_ptr<const Tenant>(tenants, tenant), key_id(hash),
                    end_user(*tenant, head)};
    }
  }
  if (has_tenants || (head.is_remote && !is_open_)) return std::nullopt;
  return Caller{std::shared_ptr<const Tenant>(tenants, &tenants->front())};
}

size_t Directory::size() const { return current()->size(); }

std::vector<std::string> Directory::names() const {
  const auto tenants = current();
  std::vector<std::string> all;
  for (const Tenant& tenant : *tenants) all.push_back(tenant.name);
  if (all.empty()) all.emplace_back(kDefaultTenant);
  return all;
}

Directory::Tenants Directory::current() const {
  const std::lock_guard lock(mutex_);
  return tenants_;
}

std::string presented_key_id(const http::RequestHead& head) {
  std::string ids;
  for (const KeyHash& hash : presented_keys(head)) ids += (ids.empty() ? "" : ",") + key_id(hash);
  return ids;
}

}  // namespace ternd
