#include "server/cli/check_config_command.h"

#include <boost/json/serialize.hpp>
#include <memory>

#include "engine/error.h"
#include "engine/host.h"
#include "server/cli/model_source.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"
#include "server/config/values.h"
#include "server/hub/pull.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

struct CheckedModel {
  fs::path path;
  MemoryPlan plan;
};

std::optional<fs::path> local_model(const Config& config) {
  if (config.model.empty()) return std::nullopt;
  if (!is_hub_name(config.model)) return config.model;
  return hub::find_pulled(parse_hub_name(config.model), config.cache_dir);
}

// Does what `serve` does, short of reading the weights.
std::optional<CheckedModel> check_model(const Config& config) {
  const auto path = local_model(config);
  if (!path) return std::nullopt;
  const gguf::File file = gguf::File::open(*path);
  const Tokenizer tokenizer(file.metadata());
  ChosenTemplate::load(config, file.metadata(), tokenizer);
  const ModelConfig shape = read_model_config(file);
  const MemoryNeeds needs = memory_needs(file, shape, config.memory);
  return CheckedModel{*path, plan_memory(needs, shape, config.memory, available_memory_bytes())};
}

void print_config_text(const Config& config, const std::optional<CheckedModel>& model) {
  for (const auto& [key, choice] : config.choices) {
    fmt::print("{}: {}  # {}\n", key, printable(choice.text), choice.origin);
  }
  if (!model) {
    fmt::print("The settings are valid. The model was not checked, since {}.\n",
               config.model.empty() ? "none is named" : "it has not been pulled");
    return;
  }
  const MemoryPlan& plan = model->plan;
  fmt::print(
      "The settings are valid, and the model fits: {} of weights, a context of {} tokens, "
      "and a cache of {} tokens in {}.\n",
      format_size(plan.needs.weight_bytes), plan.context, int64_t{plan.pages} * kPageTokens,
      format_size(plan.pages * plan.needs.page_bytes));
}

void print_config_json(const Config& config, const std::optional<CheckedModel>& model) {
  json::object settings;
  for (const auto& [key, choice] : config.choices) {
    settings[key] = {{"value", choice.text}, {"origin", choice.origin}};
  }
  json::object report{{"settings", settings}, {"model", nullptr}};
  if (model) {
    const MemoryPlan& plan = model->plan;
    report["model"] = {{"path", model->path.string()},
                       {"weight_bytes", plan.needs.weight_bytes},
                       {"context", plan.context},
                       {"cache_tokens", int64_t{plan.pages} * kPageTokens},
                       {"cache_bytes", plan.pages * plan.needs.page_bytes}};
  }
  fmt::print("{}\n", json::serialize(report));
}

}  // namespace

Command check_config_command() {
  const auto as_json = std::make_shared<bool>(false);
  Command command{.name = "check-config",
                  .summary = "Check the settings, and that the model fits, without serving",
                  .example = "ternd check-config --config ternd.yaml"};
  command.options.push_back(
      {"--json", "", "Report in JSON", [as_json](const std::string&) { *as_json = true; }});
  const auto read_config = add_all_setting_options(command);
  command.run = [as_json, read_config] {
    const Config config = read_config();
    check_device(config);
    (*as_json ? print_config_json : print_config_text)(config, check_model(config));
  };
  return command;
}

}  // namespace ternd
