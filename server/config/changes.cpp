#include "server/config/changes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "engine/base/json.h"
#include "engine/base/values.h"
#include "server/config/models.h"
#include "server/tenants/keys.h"

namespace ternd {
namespace {

// The values of a tenant or a model, by key. One that is unset is absent.
using ValueTexts = std::map<std::string, std::string>;
using NamedValues = std::map<std::string, ValueTexts>;

constexpr size_t kMaxQuotedValueBytes = 200;

bool is_offer_key(std::string_view key) {
  return std::ranges::count(offer_settings(), key, &Setting::key) > 0;
}

bool is_process_key(std::string_view key) {
  return !is_model_key(key) && key != "tenants" && key != "models" && key != "models_dir";
}

ValueTexts chosen_values(const Config& config, bool (*is_wanted)(std::string_view key)) {
  ValueTexts values;
  for (const auto& [key, choice] : config.choices) {
    if (is_wanted(key)) values[key] = choice.text;
  }
  return values;
}

// A file's name may stay while its text changes.
ValueTexts model_values(const Config& config) {
  ValueTexts values = chosen_values(config, is_model_key);
  if (!config.reply.grammar.empty()) values["sampling.grammar"] = config.reply.grammar;
  if (config.reply.schema) values["sampling.json_schema"] = json_text(*config.reply.schema);
  return values;
}

ValueTexts tenant_values(const Tenant& tenant) {
  ValueTexts values{{"weight", fmt::format("{}", tenant.weight)},
                    {"admin", fmt::format("{}", tenant.admin)},
                    {"user_header", tenant.user_header},
                    {"cache_group", tenant.cache_group},
                    {"models", fmt::format("{}", fmt::join(tenant.models, ", "))}};
  std::erase_if(values, [](const auto& entry) { return entry.second.empty(); });
  const auto add_limit = [&](const std::string& name, std::optional<int64_t> limit) {
    if (limit) values["limits." + name] = std::to_string(*limit);
  };
  add_limit("requests_per_minute", tenant.limits.requests_per_minute);
  add_limit("tokens_per_minute", tenant.limits.tokens_per_minute);
  add_limit("tokens_per_day", tenant.limits.tokens_per_day);
  add_limit("concurrent_requests", tenant.limits.concurrent_requests);
  add_limit("queue_length", tenant.limits.queue_length);
  add_limit("max_tokens", tenant.limits.max_tokens);
  return values;
}

NamedValues values_by_name(const Config& config) {
  NamedValues all;
  for (const Tenant& tenant : config.tenants) all["tenant " + tenant.name] = tenant_values(tenant);
  for (const Config& model : config.models) all["model " + model.model_name] = model_values(model);
  if (!config.model.empty()) all["model " + model_name(config)] = model_values(config);
  if (!config.models_dir.empty()) {
    ValueTexts& values = all["models_dir " + config.models_dir.string()] = model_values(config);
    values.erase("model.path");
    values.erase("model.name");
  }
  return all;
}

std::vector<std::string> changed_keys(const ValueTexts& before, const ValueTexts& after) {
  std::vector<std::pair<std::string, std::string>> entries;
  std::ranges::set_symmetric_difference(before, after, std::back_inserter(entries));
  std::set<std::string> keys;
  for (const auto& entry : entries) keys.insert(entry.first);
  return {keys.begin(), keys.end()};
}

std::string describe_value(const std::string& key, const ValueTexts& before,
                           const ValueTexts& after) {
  const auto text_in = [&](const ValueTexts& values) {
    return values.contains(key) ? values.at(key) : "unset";
  };
  const Setting* setting = find_setting(key);
  const bool may_hold_secret = setting != nullptr && (setting->kind == ValueKind::kStructured ||
                                                      setting->kind == ValueKind::kList);
  if (may_hold_secret || text_in(before).size() + text_in(after).size() > kMaxQuotedValueBytes) {
    return key + " changed";
  }
  return fmt::format("{} was {}, and is {}", key, text_in(before), text_in(after));
}

// Adds a line for each key that a tenant has in `config` and lacks in `other`.
void describe_own_keys(const Config& config, const Config& other, std::string_view verb,
                       std::vector<std::string>& lines) {
  for (const Tenant& tenant : config.tenants) {
    const auto twin = std::ranges::find(other.tenants, tenant.name, &Tenant::name);
    for (const KeyHash& key : tenant.keys) {
      if (twin != other.tenants.end() && std::ranges::count(twin->keys, key) > 0) continue;
      lines.push_back(fmt::format("tenant {}: key {} was {}", tenant.name, key_id(key), verb));
    }
  }
}

}  // namespace

std::vector<std::string> describe_changes(const Config& before, const Config& after) {
  const NamedValues old_values = values_by_name(before);
  const NamedValues new_values = values_by_name(after);
  std::vector<std::string> lines;
  for (const auto& [name, values] : old_values) {
    if (!new_values.contains(name)) lines.push_back(name + " was removed");
  }
  for (const auto& [name, values] : new_values) {
    const auto old = old_values.find(name);
    if (old == old_values.end()) {
      lines.push_back(name + " was added");
      continue;
    }
    for (const std::string& key : changed_keys(old->second, values)) {
      lines.push_back(name + ": " + describe_value(key, old->second, values));
    }
  }
  describe_own_keys(before, after, "removed", lines);
  describe_own_keys(after, before, "added", lines);
  for (std::string& line : lines) line = printable(line);
  return lines;
}

std::vector<std::string> keys_that_need_restart(const Config& running, const Config& fresh) {
  return changed_keys(chosen_values(running, is_process_key), chosen_values(fresh, is_process_key));
}

bool is_same_model(const Config& a, const Config& b) {
  return a.model == b.model &&
         std::ranges::all_of(changed_keys(model_values(a), model_values(b)), is_offer_key);
}

}  // namespace ternd
