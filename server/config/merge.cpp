#include "server/config/merge.h"

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "kernels/kv_layout.h"
#include "server/config/config_file.h"
#include "server/config/llama_habits.h"
#include "server/config/speculation.h"
#include "server/config/tenants.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

// Most variables count as unset if they are empty. For these settings, that would leave the server
// with no key.
bool guards_access(const Setting& setting) {
  return setting.key == "tenants" || setting.flags.starts_with("--api-key");
}

std::optional<Assignment> read_variable(const Setting& setting) {
  for (const std::string& name : {setting.variable(), llama_variable(setting)}) {
    const char* value = std::getenv(name.c_str());
    if (value != nullptr && (*value != '\0' || guards_access(setting))) {
      return Assignment{&setting, value, name};
    }
  }
  return std::nullopt;
}

std::vector<Assignment> read_variables(const std::vector<Assignment>& flags) {
  std::vector<Assignment> assignments;
  for (const Setting& setting : settings()) {
    const bool is_replaced = setting.kind == ValueKind::kCumulative &&
                             std::ranges::count(flags, &setting, &Assignment::setting) > 0;
    if (is_replaced) continue;
    if (auto assignment = read_variable(setting)) assignments.push_back(std::move(*assignment));
  }
  return assignments;
}

// Such a variable is no error, since Kubernetes sets TERND_PORT by itself, beside a Service named
// ternd.
void note_variables_named_after_flags(Config& config) {
  for (const Setting& setting : settings()) {
    const std::string name = variable_name(setting.long_flag());
    if (name != setting.variable() && environment_variable(name)) {
      config.notes.push_back(
          fmt::format("{} is ignored; the variable is {}", name, setting.variable()));
    }
  }
}

void apply_layer(Config& config, std::vector<Assignment> layer) {
  std::ranges::stable_sort(layer, {}, &Assignment::setting);
  for (const Assignment& given : layer) {
    const Setting& setting = *given.setting;
    try {
      setting.apply(config, given.value);
    } catch (const Error& error) {
      given.reject(error);
    }
    if (!setting.key.empty())
      config.choices[std::string(setting.key)] = {given.value, given.origin};
  }
}

// Gives an empty path if neither variable is set and there is no home folder.
fs::path default_folder(const std::string& systemd_variable, const std::string& xdg_variable,
                        const fs::path& in_home) {
  if (const auto folders = environment_variable(systemd_variable)) {
    return folders->substr(0, folders->find(':'));  // systemd may list several
  }
  if (const auto base = environment_variable(xdg_variable)) return fs::path(*base) / "ternd";
  if (const auto home = environment_variable("HOME")) return *home / in_home / "ternd";
  return {};
}

void check_cache_types(const MemoryOptions& memory) {
  if (is_cache_pair(memory.key_type, memory.value_type)) return;
  fail(
      "keys are cached as {} and values as {}; they must match, so use --kv-cache-type, unless the "
      "keys are q8_0 and the values turbo",
      cache_type_name(memory.key_type), cache_type_name(memory.value_type));
}

void check_ports(const Config& config) {
  const int port = config.server.port;
  if (port == 0 || config.server.metrics_port != port) return;
  fail("{}: metrics.port: {} is already the server's port",
       config.choices.at("metrics.port").origin, port);
}

void check_templates(const Config& config) {
  if (config.chat.name.empty() || config.chat.file.empty()) return;
  fail("{} names a chat template, and {} a file with another; give only one",
       config.choices.at("model.chat_template").origin,
       config.choices.at("model.chat_template_file").origin);
}

void check_tls_files(const http::TlsFiles& files) {
  if (files.certificate.empty() == files.key.empty()) return;
  fail("TLS needs both --ssl-cert-file and --ssl-key-file, which may name one file");
}

}  // namespace

Config merge_config(std::vector<Assignment> flags, fs::path file) {
  Config config;
  config.cache_dir = default_folder("CACHE_DIRECTORY", "XDG_CACHE_HOME", ".cache");
  config.state_dir = default_folder("STATE_DIRECTORY", "XDG_STATE_HOME", ".local/state");
  if (file.empty()) file = environment_variable("TERND_CONFIG").value_or("");
  if (!file.empty()) apply_layer(config, read_config_file(file));
  apply_layer(config, read_variables(flags));
  apply_layer(config, std::move(flags));
  check_cache_types(config.memory);
  check_ports(config);
  check_templates(config);
  check_tls_files(config.server.tls);
  settle_speculation(config);
  settle_tenants(config);
  config.memory.slots = config.engine.slots;

  note_variables_named_after_flags(config);
  note_llama_variables(config);
  std::ranges::sort(config.notes);
  config.notes.erase(std::unique(config.notes.begin(), config.notes.end()), config.notes.end());
  return config;
}

}  // namespace ternd
