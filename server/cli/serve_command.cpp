#include "server/cli/serve_command.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <optional>

#include "server/cli/chosen_draft.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"
#include "server/cli/stop_signal.h"
#include "server/config/values.h"
#include "server/http/server.h"

namespace ternd {
namespace {

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

std::string url_of(const std::string& host, int port) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("http://{}:{}", is_ipv6 ? '[' + host + ']' : host, port);
}

void log_choices(const Config& config, const RunningModel& model) {
  const ModelConfig& shape = model.loaded().config;
  const MemoryPlan& plan = model.loaded().memory;
  const SamplingParams& sampling = model.served().sampling;
  spdlog::info("model: {} ({}, {} of weights)", model.served().name, to_string(model.outline()),
               format_size(plan.needs.weight_bytes));
  spdlog::info("device: {}", model.loaded().device);
  spdlog::info("context: {} tokens (trained on {}), {} slots", plan.context, shape.context,
               config.engine.slots);
  spdlog::info("cache: {} tokens of {}, {} a token, up to {}", int64_t{plan.pages} * kPageTokens,
               cache_type_name(config.memory.key_type),
               format_size(plan.needs.page_bytes / kPageTokens),
               format_size(plan.pages * plan.needs.page_bytes));
  if (plan.needs.state_pages > 0) {
    spdlog::info("recurrent state: {} of that cache for each running sequence and each snapshot",
                 format_size(plan.needs.state_pages * plan.needs.page_bytes));
  }
  spdlog::info("speculation: {}", describe_speculation(config, model.loaded().draft_kind, plan));
  spdlog::info("sampling: temperature {}, top-k {}, top-p {}, min-p {}, repeat penalty {}",
               sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
               sampling.repeat_penalty);
}

void serve(const Config& config) {
  std::signal(SIGPIPE, SIG_IGN);  // a reader of the log that goes away must not end the service
  exit_on_stop_signal();

  std::optional<RunningModel> model;  // outlives the server
  Server server(config.server);
  const std::string url = url_of(config.server.host, server.port());
  spdlog::info("listening on {}", url);
  if (!is_loopback(config.server.host)) {
    spdlog::warn("anyone who can reach {} can use the model: there is no API key", url);
  }

  model.emplace(config);
  log_choices(config, *model);
  server.serve(model->served());
  spdlog::info("ready: OpenAI clients can use {}/v1", url);
  wait_for_stop_signal();
  spdlog::info("stopping");
}

}  // namespace

Command serve_command() {
  Command command{.name = "serve",
                  .summary = "Serve a model over HTTP",
                  .example =
                      "ternd serve -m model.gguf -c 8192 --port 8080\n"
                      "ternd serve -hf HuggingFaceTB/SmolLM2-1.7B-Instruct"};
  const auto read_config = add_all_setting_options(command);
  command.run = [read_config] { serve(read_config()); };
  return command;
}

}  // namespace ternd
