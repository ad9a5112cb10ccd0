#pragma once

// server/config merges flags, TERND_* variables and the YAML file into one Config, which holds the
// other folders' options. settings.cpp has a row for each setting.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/disk/disk_limits.h"
#include "engine/engine.h"
#include "engine/gguf/file.h"
#include "engine/interface/draft_kind.h"
#include "engine/load/device_choice.h"
#include "engine/load/memory_plan.h"
#include "server/api/server.h"
#include "server/base/logging.h"
#include "server/hub/access.h"
#include "server/metrics/options.h"
#include "server/models/chosen_template.h"
#include "server/models/model_offer.h"
#include "server/models/sampling_defaults.h"
#include "server/tenants/cluster/options.h"
#include "server/tenants/tenant.h"

namespace ternd {

// A setting's value as it was written.
struct SettingValue {
  std::string text;
  std::string origin;  // "--port", "TERND_SERVER_PORT" or "ternd.yaml:7"
};

struct ProjectorSettings {
  std::filesystem::path path;  // empty if none was given
  bool is_automatic = true;    // with no path, an hf: model gets its repository's
  std::optional<bool> on_gpu;
  std::optional<int> least_tokens;  // of one picture
  std::optional<int> most_tokens;
};

// The settings, once the flags, the variables and the file are merged.
struct Config {
  std::string model;  // a path or an hf: name; empty if none was given
  std::string model_name;
  std::string hub_file;  // from --hf-file; `model` has it too
  gguf::Overrides overrides;
  ProjectorSettings projector;
  ModelOffer offer;  // outside the entries of `models`, it has only aliases
  // For each entry of `models:`, these settings with the entry's over them, and with no tenants.
  std::vector<Config> models;
  std::filesystem::path models_dir;
  std::filesystem::path cache_dir;
  hub::Access hub_access;
  TemplateOptions chat;
  ServerOptions server;
  std::filesystem::path state_dir;  // empty if none was given and there is no home
  std::vector<Tenant> tenants;      // with none, loopback needs no key
  std::vector<KeyHash> api_keys;    // from --api-key and --api-key-file; `tenants` has them too
  ClusterOptions cluster;
  MetricAliases metric_aliases;
  DeviceRequest device;
  bool tune = true;
  int threads = 0;  // 0: the physical cores
  EngineOptions engine{.speculation = {.lookup = true}};
  DraftKind draft_kind = DraftKind::kAuto;
  std::string draft_model;  // a path or an hf: name; empty if none was given
  MemoryOptions memory{.ram_tier = {int64_t{8192} << 20}};
  DiskLimits disk;
  SamplingOverrides sampling;
  ReplyDefaults reply;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;

  std::map<std::string, SettingValue> choices;  // by YAML key; only those that were set
  std::vector<std::string> notes;               // for the log: what was given but has no effect
};

// The name that the settings give their model, or else that of its file or repository.
std::string model_name(const Config& config);

}  // namespace ternd
