#include "server/config/tenants.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "engine/interface/request.h"
#include "server/config/api_keys.h"
#include "server/config/config.h"
#include "server/config/setting_rows.h"
#include "server/config/settings.h"

namespace ternd {
namespace {

namespace json = boost::json;

constexpr size_t kMaxTenantNameBytes = 64;
constexpr int64_t kMaxLimit = 1'000'000'000'000'000;  // exact as a double

// A piece of the list of tenants, which knows where it is.
struct TenantsPart {
  [[noreturn]] void reject(const std::string& message) const { throw PartError(path, message); }

  // Gives what `parse` makes of a single value.
  template <typename Parse>
  auto read(Parse parse) const {
    if (value.is_structured()) reject("expected a single value");
    try {
      return parse(value.is_string() && !wide_number(value) ? std::string(value.get_string())
                                                            : json_text(value));
    } catch (const Error& error) {
      reject(error.what());
    }
  }

  int64_t count(int64_t least = 1) const {
    return read([&](const std::string& text) { return parse_integer(text, least, kMaxLimit); });
  }

  // A single value counts as a list of one.
  std::vector<TenantsPart> items() const {
    if (!value.is_array()) return {*this};
    std::vector<TenantsPart> parts;
    for (const json::value& item : value.get_array()) {
      parts.push_back({item, fmt::format("{}[{}]", path, parts.size())});
    }
    return parts;
  }

  // Gives nothing for a member that is absent or has no value.
  std::optional<TenantsPart> operator[](std::string_view name) const {
    const json::value* member = value.get_object().if_contains(name);
    if (member == nullptr || member->is_null()) return std::nullopt;
    return TenantsPart{*member, fmt::format("{}.{}", path, name)};
  }

  const json::value& value;
  std::string path;
};

std::vector<std::string> tenant_members() {
  return {"name", "keys", "weight", "admin", "limits", "user_header", "cache_group", "models"};
}

std::vector<std::string> limit_members() {
  return {"requests_per_minute", "tokens_per_minute", "tokens_per_day",
          "concurrent_requests", "queue_length",      "max_tokens"};
}

std::string hint_for_member(std::string_view name, const std::vector<std::string>& known) {
  if (const auto nearest = nearest_name(name, known)) {
    return fmt::format("did you mean '{}'?", *nearest);
  }
  if (const auto limit = nearest_name(name, limit_members())) {
    return fmt::format("did you mean 'limits.{}'?", *limit);
  }
  return fmt::format("the keys here are {}", fmt::join(known, ", "));
}

void check_members(const TenantsPart& map, const std::vector<std::string>& known) {
  if (!map.value.is_object()) map.reject("expected lines of 'key: value'");
  for (const auto& member : map.value.get_object()) {
    const std::string name(member.key());
    if (std::ranges::count(known, name) > 0) continue;
    throw PartError(map.path + '.' + name, fmt::format("unknown key '{}'; {}", printable(name),
                                                       hint_for_member(name, known)));
  }
}

TenantLimits read_limits(const TenantsPart& map) {
  check_members(map, limit_members());
  TenantLimits limits;
  if (const auto part = map["requests_per_minute"]) limits.requests_per_minute = part->count();
  if (const auto part = map["tokens_per_minute"]) limits.tokens_per_minute = part->count();
  if (const auto part = map["tokens_per_day"]) limits.tokens_per_day = part->count();
  if (const auto part = map["concurrent_requests"]) limits.concurrent_requests = part->count();
  if (const auto part = map["queue_length"]) limits.queue_length = part->count(0);
  if (const auto part = map["max_tokens"]) limits.max_tokens = part->count();
  return limits;
}

double parse_weight(const std::string& text) {
  return parse_real(text, kMinTenantWeight, kMaxTenantWeight);
}

std::string parse_user_header(const std::string& text) {
  std::string name = lower_case(text);
  const auto fits = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, fits)) {
    fail("expected the name of an HTTP header, not '{}'", printable(text));
  }
  if (name == "authorization" || name == "x-api-key") fail("that would put keys in the ledger");
  return name;
}

std::vector<std::string> read_tenant_models(const TenantsPart& list) {
  std::vector<std::string> names;
  for (const TenantsPart& item : list.items()) names.push_back(item.read(parse_name));
  if (names.empty()) list.reject("the list is empty; to allow every model, leave it out");
  return names;
}

// Says why `name` leads to none of the models, or gives nothing if it does.
std::optional<std::string> unknown_model(const std::string& name, std::span<const Config> models) {
  std::vector<std::string> names;
  for (const Config& model : models) names.push_back(model_name(model));
  if (std::ranges::count(names, name) > 0) return std::nullopt;
  for (const Config& model : models) {
    if (std::ranges::count(model.offer.aliases, name) == 0) continue;
    return fmt::format("'{}' is an alias; give the model's name, '{}'", name, model.model_name);
  }
  return fmt::format("there is no model named '{}'; the models are {}", printable(name),
                     fmt::join(names, ", "));
}

class TenantsReader {
 public:
  std::vector<Tenant> read(const TenantsPart& list) {
    if (!list.value.is_array()) list.reject("expected a list, each item starting '- name:'");
    for (const TenantsPart& item : list.items()) tenants_.push_back(read_tenant(item));
    return tenants_;
  }

 private:
  Tenant read_tenant(const TenantsPart& map) {
    check_members(map, tenant_members());
    const auto name = map["name"];
    if (!name) map.reject("a tenant needs a name");
    Tenant tenant{.name = name->read(parse_tenant_name)};
    if (std::ranges::count(tenants_, tenant.name, &Tenant::name) > 0) {
      name->reject(fmt::format("there is already a tenant named '{}'", tenant.name));
    }
    if (const auto part = map["keys"]) read_keys(*part, tenant);
    if (const auto part = map["weight"]) tenant.weight = part->read(parse_weight);
    if (const auto part = map["admin"]) tenant.admin = part->read(parse_boolean);
    if (const auto part = map["limits"]) tenant.limits = read_limits(*part);
    if (const auto part = map["user_header"]) tenant.user_header = part->read(parse_user_header);
    if (const auto part = map["cache_group"]) tenant.cache_group = part->read(parse_tenant_name);
    if (const auto part = map["models"]) tenant.models = read_tenant_models(*part);
    return tenant;
  }

  void read_keys(const TenantsPart& keys, Tenant& tenant) {
    for (const TenantsPart& key : keys.items()) {
      const KeyHash hash = key.read(parse_listed_hash);
      const auto [holder, is_new] = holders_.emplace(hash, tenant.name);
      if (!is_new) key.reject(fmt::format("this key already belongs to '{}'", holder->second));
      tenant.keys.push_back(hash);
    }
  }

  std::vector<Tenant> tenants_;
  std::map<KeyHash, std::string> holders_;
};

}  // namespace

void set_tenants(Config& config, const std::string& text) {
  if (trim(text).empty()) fail("the value is empty");
  json::parse_options options;
  options.allow_invalid_utf8 = true;  // reported later, with its line
  boost::system::error_code error;
  const json::value list = parse_json(text, error, options);
  config.tenants = TenantsReader().read({list, ""});
}

// A folder's files come and go, so any name may be one of them.
void check_tenant_models(const Config& config, const Assignment& tenants) {
  if (!config.models_dir.empty() || (config.models.empty() && config.model.empty())) return;
  const std::span<const Config> models =
      config.models.empty() ? std::span(&config, 1) : std::span(config.models);
  for (size_t index = 0; index < config.tenants.size(); ++index) {
    for (const std::string& name : config.tenants[index].models) {
      const std::optional<std::string> fault = unknown_model(name, models);
      if (fault) tenants.reject(PartError(fmt::format("[{}].models", index), *fault));
    }
  }
}

void settle_tenants(Config& config) {
  if (config.server.is_open && !(config.api_keys.empty() && config.tenants.empty())) {
    config.notes.emplace_back("server.open is ignored: with tenants or keys, everyone needs a key");
  }
  if (config.api_keys.empty()) return;
  for (const Tenant& tenant : config.tenants) {
    const std::string& origin = config.choices.at("tenants").origin;
    if (tenant.name == kDefaultTenant) {
      fail("{}: tenants: '{}' is the tenant of --api-key and --api-key-file; use another name",
           origin, tenant.name);
    }
    if (std::ranges::find_first_of(tenant.keys, config.api_keys) != tenant.keys.end()) {
      fail("{}: tenants: a key of '{}' is also given to --api-key or --api-key-file", origin,
           tenant.name);
    }
  }
  config.tenants.push_back(
      {.name = std::string(kDefaultTenant), .keys = config.api_keys, .admin = true});
}

std::string parse_tenant_name(const std::string& text) {
  if (!is_valid_utf8(text)) fail("the name is not in UTF-8");
  if (text.empty() || text.size() > kMaxTenantNameBytes || printable(text) != text) {
    fail("expected a name of 1 to {} bytes on one line", kMaxTenantNameBytes);
  }
  return text;
}

}  // namespace ternd
