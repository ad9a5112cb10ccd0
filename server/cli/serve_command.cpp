#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "engine/base/error.h"
#include "server/api/server.h"
#include "server/base/process.h"
#include "server/base/stop_signal.h"
#include "server/cli/disk_start.h"
#include "server/cli/model_keeper.h"
#include "server/cli/network_access.h"
#include "server/cli/progress_bar.h"
#include "server/cli/reload.h"
#include "server/cli/setting_options.h"
#include "server/cli/state_dir.h"
#include "server/cli/supervisor.h"
#include "server/tenants/accounts.h"

namespace ternd {
namespace {

// Tells systemd of the start's progress, from any thread, but not of later loads.
class StartProgress {
 public:
  explicit StartProgress(ServiceManager& manager) : manager_(&manager) {}

  void report(std::string_view task, double fraction) {
    const std::lock_guard lock(mutex_);
    if (manager_ != nullptr) manager_->report_progress(task, fraction);
  }

  void end() {
    const std::lock_guard lock(mutex_);
    manager_ = nullptr;
  }

 private:
  std::mutex mutex_;
  ServiceManager* manager_;
};

std::string url_of(const std::string& host, int port, bool has_tls) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("{}://{}:{}", has_tls ? "https" : "http", is_ipv6 ? '[' + host + ']' : host,
                     port);
}

std::string main_url(const ServerOptions& options, const Server& server) {
  return url_of(options.host, server.port(), options.tls.are_given());
}

void fit_connections(Config& config) {
  int& connections = config.server.http_limits.connections;
  // The other files are those of the metrics port, the ledger, the model and the GPU's driver.
  constexpr int64_t kReserved = http::kSurplusConnections + 384;
  const int64_t files = raise_open_file_limit(connections + kReserved);
  if (files == connections + kReserved) return;
  const int fitting =
      std::min(connections, static_cast<int>(files - std::min(kReserved, files / 2)));
  if (fitting < connections && config.choices.contains("limits.connections")) {
    fail("limits.connections: the hard limit on open files (ulimit -Hn) leaves room for only {}",
         fitting);
  }
  connections = fitting;
}

void log_addresses(const Config& config, const Server& server) {
  const std::string& host = config.server.host;
  spdlog::info("listening on {}", main_url(config.server, server));
  if (const auto port = server.metrics_port()) {
    spdlog::info("metrics need no key at {}/metrics", url_of(host, *port, false));
  }
  spdlog::info("connections: up to {}", config.server.http_limits.connections);
}

void serve(const std::function<Config()>& read_config) {
  Config config = read_config();
  install_signal_handlers();
  const BackgroundLog background_log;
  fit_connections(config);
  static ServiceManager manager;  // these two live as long as the observer
  static StartProgress progress(manager);
  ProgressBar::observe_all(
      [](std::string_view task, double fraction) { progress.report(task, fraction); });

  const std::shared_ptr<DiskTier> disk = start_disk_tier(config);
  // The models are destroyed last, so that the ledger is written even if a stuck engine never
  // stops.
  ModelKeeper models(disk);
  Accounts accounts(tenants_of(config), config.engine.slots, open_ledger(config), unix_seconds,
                    config.server.limits.queue_length);
  accounts.join_cluster(config.cluster);
  Server server(config.server, accounts);
  if (config.tenants.empty() && !server.is_local()) {
    settle_network_access(config, accounts.directory);
  } else {
    // Whatever reaches a loopback address was sent or passed on by this machine.
    if (server.is_local()) accounts.directory.open_to_other_machines();
    spdlog::info("access: {}", describe_tenants(config.tenants));
  }
  log_addresses(config, server);
  if (accounts.ledger) spdlog::info("usage: recorded in {}", accounts.ledger->path().string());

  models.start(config);
  keep_next_stop_signal();
  server.serve(models.registry(), config.metric_aliases, disk.get());

  const std::string url = main_url(config.server, server);
  const auto on_started = [&] {
    progress.end();
    spdlog::info("ready: OpenAI clients can use {}/v1", url);
  };
  Reloader reloader(read_config, config, accounts, models, server);
  Supervisor supervisor(server, config.server, models.registry(), manager,
                        [&] { return fmt::format("serving {} on {}", models.summary(), url); });
  const std::optional<std::string> failure =
      supervisor.run({.on_started = on_started,
                      .begin_reload = [&] { reloader.begin(); },
                      .reload_outcome = [&] { return reloader.outcome(); }});
  exit_within(kLongestTeardown, failure ? EXIT_FAILURE : EXIT_SUCCESS);
  if (failure) fail("the engine failed: {}", *failure);
}

}  // namespace

Command serve_command() {
  Command command{.name = "serve",
                  .summary = "Serve models over HTTP",
                  .example =
                      "ternd serve -m model.gguf -c 8192 --port 8080\n"
                      "ternd serve -hf HuggingFaceTB/SmolLM2-1.7B-Instruct"};
  const auto read_config = add_all_setting_options(command);
  command.run = [read_config] { serve(read_config); };
  return command;
}

}  // namespace ternd
