#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "engine/base/values.h"
#include "server/api/server.h"
#include "server/base/process.h"
#include "server/base/stop_signal.h"
#include "server/cli/chosen_draft.h"
#include "server/cli/network_access.h"
#include "server/cli/progress_bar.h"
#include "server/cli/reload.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"
#include "server/cli/state_dir.h"
#include "server/cli/supervisor.h"
#include "server/tenants/accounts.h"

namespace ternd {
namespace {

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

void log_choices(const Config& config, const RunningModel& model) {
  const ModelSpec& shape = model.loaded().spec;
  const MemoryPlan& plan = model.loaded().memory;
  const SamplingParams& sampling = model.served().sampling;
  spdlog::info("model: {} ({}, {} of weights)", model.served().name, to_string(shape),
               format_size(plan.needs.weight_bytes));
  spdlog::info("device: {}", model.loaded().device);
  spdlog::info("context: {} tokens (trained on {}), {} slots", plan.context, shape.context,
               config.engine.slots);
  spdlog::info("cache: {} tokens of {}, {} a token, up to {}", int64_t{plan.pages} * kPageTokens,
               cache_name(config.memory.key_type, config.memory.value_type),
               format_size(plan.needs.state.page_bytes / kPageTokens),
               format_size(plan.pages * plan.needs.state.page_bytes));
  if (const int pages = plan.needs.state.lead_pages + plan.needs.state.tail_pages; pages > 0) {
    spdlog::info("precise tokens: {} of that cache for each running sequence",
                 format_size(pages * plan.needs.state.page_bytes));
  }
  if (plan.needs.state.state_pages > 0) {
    spdlog::info("recurrent state: {} of that cache for each running sequence and each snapshot",
                 format_size(plan.needs.state.state_pages * plan.needs.state.page_bytes));
  }
  spdlog::info("speculation: {}", describe_speculation(config, model.loaded().draft_kind, plan));
  spdlog::info("sampling: temperature {}, top-k {}, top-p {}, min-p {}, repeat penalty {}",
               sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
               sampling.repeat_penalty);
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
  static ServiceManager manager;  // lives as long as the observer
  ProgressBar::observe_all(
      [](std::string_view task, double fraction) { manager.report_progress(task, fraction); });

  // The model is destroyed last, so that the ledger is written even if a stuck engine never stops.
  std::optional<RunningModel> model;
  ModelRegistry models;
  Accounts accounts(config.tenants, config.engine.slots, open_ledger(config), unix_seconds,
                    config.server.limits.queue_length);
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

  model.emplace(config);
  log_choices(config, *model);
  keep_next_stop_signal();
  const ModelSource source{.name = model->served().name,
                           .facts = ModelFacts{.context = model->loaded().memory.context},
                           .loaded = {std::shared_ptr<void>(), &model->served()}};
  models.configure({.models = {source}, .is_sole = true});
  server.serve(models, config.metric_aliases);
  const std::string url = main_url(config.server, server);
  spdlog::info("ready: OpenAI clients can use {}/v1", url);

  const auto reload = [&] {
    const bool has_certificate = reload_certificate(config, server);
    return reload_tenants(read_config, config, accounts) && has_certificate;
  };
  Supervisor supervisor(server, config.server, models, manager,
                        [&] { return fmt::format("serving {} on {}", source.name, url); });
  const std::optional<std::string> failure = supervisor.run({.reload = reload});
  exit_within(kLongestTeardown, failure ? EXIT_FAILURE : EXIT_SUCCESS);
  if (failure) fail("the engine failed: {}", *failure);
}

}  // namespace

Command serve_command() {
  Command command{.name = "serve",
                  .summary = "Serve a model over HTTP",
                  .example =
                      "ternd serve -m model.gguf -c 8192 --port 8080\n"
                      "ternd serve -hf HuggingFaceTB/SmolLM2-1.7B-Instruct"};
  const auto read_config = add_all_setting_options(command);
  command.run = [read_config] { serve(read_config); };
  return command;
}

}  // namespace ternd
