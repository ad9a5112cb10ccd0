#include "server/config/merge.h"

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/base/user_folders.h"
#include "server/config/config_file.h"
#include "server/config/llama_variables.h"
#include "server/config/models.h"
#include "server/config/tenants.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

std::vector<Assignment> read_variables() {
  std::vector<Assignment> assignments;
  for (const Setting& setting : settings()) {
    const std::string name = setting.variable();
    const char* value = std::getenv(name.c_str());
    if (value == nullptr || (*value == '\0' && !guards_access(setting))) continue;
    if (setting.kind == ValueKind::kModelList) {
      assignments.push_back(read_model_list(name, value));
    } else {
      add_use(assignments, setting, value, name);
    }
  }
  return assignments;
}

// Keys add up within one kind of place, but those of a stronger place replace the rest.
void drop_replaced(std::vector<Assignment>& weaker, const std::vector<Assignment>& stronger) {
  std::erase_if(weaker, [&](const Assignment& given) {
    return given.setting->kind == ValueKind::kCumulative &&
           std::ranges::count(stronger, given.setting, &Assignment::setting) > 0;
  });
}

void check_one_model_flag(const std::vector<Assignment>& flags) {
  const auto has = [&](std::string_view flag) {
    return std::ranges::count(flags, find_flag(flag), &Assignment::setting) > 0;
  };
  if (has("-m") && has("-hf")) fail("give -m or -hf, not both");
}

// The assignment of `key` that holds, if any.
const Assignment* strongest(std::span<const std::vector<Assignment>> layers, std::string_view key) {
  const Assignment* found = nullptr;
  for (const std::vector<Assignment>& layer : layers) {
    for (const Assignment& given : layer) {
      if (given.setting->key == key) found = &given;
    }
  }
  return found;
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

void check_ports(const Config& config) {
  const int port = config.server.port;
  if (port == 0 || config.server.metrics_port != port) return;
  fail("{}: metrics.port: {} is already the server's port",
       config.choices.at("metrics.port").origin, port);
}

void check_disk_folder(const Config& config) {
  if (config.disk.bytes == 0 || !config.cache_dir.empty()) return;
  fail("{}: there is no home folder for the disk tier; pass --cache-dir",
       config.choices.at("cache.disk").origin);
}

// Whatever prints a setting takes its text from `choices`.
void hide_database_password(Config& config) {
  if (!config.cluster.is_set()) return;
  config.choices.at("cluster.database").text = without_password(config.cluster.database);
}

void check_tls_files(const http::TlsFiles& files) {
  if (files.certificate.empty() == files.key.empty()) return;
  fail("TLS needs both --ssl-cert-file and --ssl-key-file, which may name one file");
}

}  // namespace

Config merge_config(std::vector<Assignment> flags, fs::path file, Purpose purpose) {
  const bool serves = purpose == Purpose::kServing;
  Config config;
  config.cache_dir = default_cache_folder();
  config.state_dir = default_state_folder();
  if (file.empty()) file = environment_variable("TERND_CONFIG").value_or("");
  check_one_model_flag(flags);

  std::vector<std::vector<Assignment>> layers;  // the weakest first
  if (!file.empty()) layers.push_back(read_config_file(file));
  if (serves) layers.push_back(read_llama_variables(config.notes));
  layers.push_back(read_variables());
  layers.push_back(std::move(flags));
  for (auto layer = layers.begin(); layer != layers.end(); ++layer) {
    for (auto later = layer + 1; later != layers.end(); ++later) drop_replaced(*layer, *later);
    apply_layer(config, *layer);
  }

  hide_database_password(config);
  check_ports(config);
  if (serves) check_disk_folder(config);
  check_tls_files(config.server.tls);
  const Assignment* models = strongest(layers, "models");
  if (models != nullptr && serves) settle_models(config, *models, {});
  // A command that works on one model takes that of -m, or else an entry with its flags over it.
  if (models != nullptr && !serves && config.model.empty()) {
    settle_models(config, *models, layers.back());
  }
  // Under a list alone, the top level is only what the entries start from.
  if (config.models.empty() || !config.models_dir.empty()) settle_model(config);
  const Assignment* tenants = strongest(layers, "tenants");
  if (serves && tenants != nullptr) check_tenant_models(config, *tenants);
  settle_tenants(config);

  note_variables_named_after_flags(config);
  std::ranges::sort(config.notes);
  config.notes.erase(std::unique(config.notes.begin(), config.notes.end()), config.notes.end());
  return config;
}

}  // namespace ternd
