#include "server/config/models.h"

#include <algorithm>
#include <map>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "kernels/kv_layout.h"
#include "server/config/setting_rows.h"
#include "server/config/speculation.h"
#include "server/hub/hub_name.h"
#include "server/models/sampler_list.h"

namespace ternd {
namespace {

constexpr size_t kMaxModelNameBytes = 256;
constexpr double kMaxIdleSeconds = 1e9;

void check_model_name(const std::string& name) {
  if (name.empty() || name.size() > kMaxModelNameBytes || !is_valid_utf8(name) ||
      printable(name) != name) {
    fail("expected a name of 1 to {} bytes in UTF-8, on one line", kMaxModelNameBytes);
  }
}

void set_aliases(Config& config, Text text) {
  config.offer.aliases = parse_items(text);
  std::ranges::for_each(config.offer.aliases, check_model_name);
}

constexpr Setting kOfferSettings[] = {
    {Section::kServer, "model.aliases", "", "LIST", "", set_aliases, ValueKind::kList},
    {Section::kServer, "model.default", "", "", "",
     [](Config& c, Text v) { c.offer.is_default = parse_boolean(v); }},
    {Section::kServer, "model.load", "", "WHEN", "",
     [](Config& c, Text v) {
       c.offer.is_on_demand = parse_word(v, {"always", "on_demand"}) == 1;
     }},
    {Section::kServer, "model.idle_unload", "", "SECONDS", "",
     [](Config& c, Text v) { c.offer.idle_seconds = parse_real(v, 0.001, kMaxIdleSeconds); }},
};

// Keys of which a model may have only one.
struct Alternatives {
  std::string_view what;
  std::vector<std::string> keys;
};

Alternatives template_keys() {
  return {"a chat template", {"model.chat_template", "model.chat_template_file"}};
}

Alternatives constraint_keys() {
  return {"a constraint",
          {"sampling.grammar", "sampling.grammar_file", "sampling.json_schema",
           "sampling.json_schema_file"}};
}

void check_only_one(const Config& config, const Alternatives& alternatives) {
  std::vector<std::string> origins;
  for (const std::string& key : alternatives.keys) {
    if (config.choices.contains(key)) origins.push_back(config.choices.at(key).origin);
  }
  if (origins.size() < 2) return;
  fail("{} gives {}, and {} another; give only one", origins[0], alternatives.what, origins[1]);
}

void check_cache_types(const MemoryOptions& memory) {
  if (is_cache_pair(memory.key_type, memory.value_type)) return;
  fail(
      "keys are cached as {} and values as {}; they must match, so use --kv-cache-type, unless the "
      "keys are q8_0 and the values turbo",
      cache_type_name(memory.key_type), cache_type_name(memory.value_type));
}

// A repository's file is named after the colon, as a quant is.
void settle_hub_file(Config& config) {
  if (config.hub_file.empty()) return;
  if (!is_hub_name(config.model)) fail("--hf-file needs a repository; pass -hf OWNER/REPO");
  HubName name = parse_hub_name(config.model);
  name.quant = std::filesystem::path(config.hub_file).filename().string();
  config.model = config.choices.at("model.path").text = to_string(parse_hub_name(to_string(name)));
}

// With no -md, a DFlash drafter is looked for in the model's own repository.
void settle_own_drafter(Config& config) {
  if (config.draft_kind != DraftKind::kDflash || !config.draft_model.empty() ||
      !is_hub_name(config.model))
    return;
  const HubName name = parse_hub_name(config.model);
  config.draft_model = to_string(HubName{name.owner, name.repo});
}

// llama-server's --alias takes several names, between commas.
void settle_names(Config& config) {
  const std::string list = config.model_name;
  const std::vector<std::string_view> names = split_list(list, ',');
  if (names.size() < 2) return;
  config.model_name = names.front();
  config.offer.aliases.insert(config.offer.aliases.end(), names.begin() + 1, names.end());
}

void check_sampler_order(const Config& config) {
  SamplingParams params{.rare = config.sampling.rare, .dry = config.sampling.dry};
  params.rare.xtc_probability = config.sampling.xtc_probability.value_or(0);
  if (is_in_sampler_order(config.reply.samplers, params)) return;
  fail("{}: samplers can be left out but not moved; {}",
       config.choices.at("sampling.samplers").origin, sampler_order());
}

const Assignment* find_part(const Assignment& entry, std::string_view key) {
  const auto found =
      std::ranges::find(entry.parts, key, [](const Assignment& part) { return part.setting->key; });
  return found == entry.parts.end() ? nullptr : &*found;
}

// Blames the entry's line for `key`, or the entry itself if it has none.
[[noreturn]] void reject_part(const Assignment& entry, std::string_view key,
                              const std::string& message) {
  const Assignment* part = find_part(entry, key);
  (part != nullptr ? *part : entry).reject(Error(message));
}

// An entry that gives one of the alternatives replaces whichever the top level gave.
bool drop_inherited(Config& model, const Assignment& entry, const Alternatives& alternatives) {
  const auto is_given = [&](const std::string& key) { return find_part(entry, key) != nullptr; };
  if (std::ranges::none_of(alternatives.keys, is_given)) return false;
  for (const std::string& key : alternatives.keys) model.choices.erase(key);
  return true;
}

Config read_model_entry(Config model, const Assignment& entry,
                        const std::vector<Assignment>& over) {
  drop_inherited(model, entry, constraint_keys());
  if (drop_inherited(model, entry, template_keys())) {
    model.chat.name.clear();
    model.chat.file.clear();
  }
  apply_layer(model, entry.parts);
  apply_layer(model, over);
  if (model.model.empty()) entry.reject(Error("a model needs a path"));
  if (model.offer.idle_seconds && !model.offer.is_on_demand) {
    reject_part(entry, "model.idle_unload", "this needs `load: on_demand`");
  }
  try {
    settle_model(model);
  } catch (const Error& error) {
    entry.reject(error);
  }
  model.model_name = model_name(model);
  try {
    check_model_name(model.model_name);
    if (model.model_name.find('*') != std::string::npos) fail("only an alias may have a *");
  } catch (const Error& error) {
    reject_part(entry, "model.name", error.what());
  }
  return model;
}

// Makes sure that each name leads to one model.
class NameClaims {
 public:
  void add(const Config& model, const Assignment& entry) {
    claim(model.model_name, entry, "model.name");
    for (const std::string& alias : model.offer.aliases) claim(alias, entry, "model.aliases");
    if (!model.offer.is_default) return;
    if (!default_.empty()) {
      reject_part(entry, "model.default", fmt::format("'{}' is already the default", default_));
    }
    default_ = model.model_name;
  }

 private:
  void claim(const std::string& name, const Assignment& entry, std::string_view key) {
    const Assignment* holder = holders_.emplace(name, &entry).first->second;
    if (holder == &entry) return;
    reject_part(entry, key,
                fmt::format("'{}' already names the model at {}", name, holder->origin));
  }

  std::map<std::string, const Assignment*> holders_;
  std::string default_;
};

}  // namespace

std::span<const Setting> offer_settings() { return kOfferSettings; }

bool is_model_key(std::string_view key) {
  if (key == "engine.threads" || key == "engine.reserve_memory") return false;
  if (key.starts_with("cache.disk")) return false;
  constexpr std::string_view kSections[] = {"model",       "engine",   "cache",
                                            "speculation", "sampling", "reasoning"};
  return std::ranges::count(kSections, key.substr(0, key.find('.'))) > 0;
}

void settle_model(Config& config) {
  settle_hub_file(config);
  settle_names(config);
  check_cache_types(config.memory);
  check_only_one(config, template_keys());
  check_only_one(config, constraint_keys());
  check_sampler_order(config);
  settle_own_drafter(config);
  settle_speculation(config);
  config.memory.slots = config.engine.slots;
}

void settle_models(Config& config, const Assignment& list, const std::vector<Assignment>& over) {
  if (list.parts.empty()) return;
  for (const char* key : {"model.path", "model.name"}) {
    if (!config.choices.contains(key)) continue;
    fail("{} names one model, and {} lists several; move the one into the list",
         config.choices.at(key).origin, list.origin);
  }
  if (!config.hub_file.empty()) {
    fail("--hf-file names one model's file, and {} lists several; put it in that model's path",
         list.origin);
  }
  Config shared = config;
  shared.tenants.clear();
  shared.api_keys.clear();
  shared.notes.clear();
  shared.choices.erase("tenants");
  shared.choices.erase("models");
  NameClaims claims;
  std::string& names = config.choices.at("models").text;
  for (const Assignment& entry : list.parts) {
    const Config& model = config.models.emplace_back(read_model_entry(shared, entry, over));
    claims.add(model, entry);
    for (const std::string& note : model.notes)
      config.notes.push_back(model.model_name + ": " + note);
    names += (names.empty() ? "" : ", ") + model.model_name;
  }
}

}  // namespace ternd
