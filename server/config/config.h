#pragma once

#include <boost/json/object.hpp>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/interface/draft_kind.h"
#include "engine/load/device_choice.h"
#include "engine/model/memory_plan.h"
#include "server/api/server.h"
#include "server/base/logging.h"
#include "server/chat/reasoning.h"
#include "server/metrics/options.h"
#include "server/tenants/tenant.h"

namespace ternd {

// What is unset here comes from the model.
struct SamplingOverrides {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
};

// A setting's value as it was written.
struct SettingValue {
  std::string text;
  std::string origin;  // "--port", "TERND_SERVER_PORT" or "ternd.yaml:7"
};

// The settings, once the flags, the variables and the file are merged.
struct Config {
  std::string model;  // a path or an hf: name; empty if none was given
  std::string model_name;
  std::filesystem::path cache_dir;
  std::filesystem::path chat_template_file;
  std::string chat_template;  // chatml, llama2, llama3, mistral or gemma; empty if none was named
  boost::json::object chat_template_kwargs;
  ReasoningDefaults reasoning;
  ServerOptions server;
  std::filesystem::path state_dir;  // empty if none was given and there is no home
  std::vector<Tenant> tenants;      // with none, loopback needs no key
  std::vector<KeyHash> api_keys;    // from flags; their tenant is among the others
  MetricAliases metric_aliases;
  DeviceRequest device;
  bool tune = true;
  int threads = 0;  // 0: the physical cores
  EngineOptions engine{.speculation = {.lookup = true}};
  DraftKind draft_kind = DraftKind::kAuto;
  std::string draft_model;  // like `model`
  MemoryOptions memory{.ram_tier = {int64_t{8192} << 20}};
  SamplingOverrides sampling;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;

  std::map<std::string, SettingValue> choices;  // by YAML key; only those that were set
  std::vector<std::string> notes;               // for the log: what was given but has no effect
};

}  // namespace ternd
