#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/base/json.h"
#include "engine/base/values.h"
#include "engine/load/model_plan.h"
#include "server/cli/chosen_device.h"
#include "server/cli/chosen_draft.h"
#include "server/cli/chosen_projector.h"
#include "server/cli/model_list.h"
#include "server/cli/model_loading.h"
#include "server/cli/model_source.h"
#include "server/cli/plan_report.h"
#include "server/cli/reload.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"
#include "server/cli/state_dir.h"
#include "server/config/flag_names.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

struct CheckedModel {
  fs::path path;
  MemoryPlan plan;
  DraftKind draft_kind;
  bool fits_now = true;            // if not, `plan` is for all of the machine's memory
  bool had_several_cards = false;  // to choose from
  std::string warning;             // what the model loses because memory is in use now, if anything
};

int64_t whole_bytes_of(const Device& device) {
  return device.info.shares_ram ? total_memory_bytes() : device.info.bytes;
}

// Of the GPUs, or of the CPU if there is none.
int64_t main_bytes(std::span<const DeviceMemory> devices) {
  int64_t bytes = devices.front().available_bytes;
  for (size_t i = 1; i + 1 < devices.size(); ++i) bytes += devices[i].available_bytes;
  return bytes;
}

int64_t cpu_weight_bytes(const ModelPlan& plan) {
  const std::vector<DeviceNeeds>& devices = plan.memory.needs.devices;
  return devices.size() > 1 ? devices.back().weight_bytes : 0;
}

// The server that this one will replace may hold most of the machine, so only a model that is too
// large for all of it is an error.
CheckedModel check_memory(const fs::path& path, const AskedModel& asked,
                          const DeviceChoice& choice) {
  const auto plan_for = [&](std::span<const DeviceMemory> devices) {
    return plan_model(asked.file, asked.memory, asked.draft, devices, asked.projector);
  };
  const MemoryGauge whole{whole_bytes_of};
  const ModelPlan alone = plan_for(measure_devices(choose_cards(choice, asked, whole), whole));
  const std::vector<Device> cards = choose_cards(choice, asked, {free_bytes_or_none});
  const std::vector<DeviceMemory> free = measure_devices(cards, {free_bytes_of});
  std::optional<ModelPlan> now;
  try {
    now = plan_for(free);
  } catch (const Error&) {
    // Only the memory differs from the plan that worked.
  }
  const ModelPlan& plan = now ? *now : alone;
  for (const UserMessage& note : plan.notes) spdlog::warn(with_flags(note));
  warn_of_long_context(plan.spec, plan.memory.context);
  CheckedModel model{path, plan.memory, plan.draft.kind, now.has_value(), !choice.others.empty()};
  const char* gpus = cards.size() > 1 ? "GPUs'" : "GPU's";
  const std::string only =
      fmt::format("Only {} of the {} {} is free now", format_size(main_bytes(free)),
                  cards.front().info.shares_ram ? "machine's" : gpus,
                  format_size(main_bytes(measure_devices(cards, whole))));
  if (!now) {
    model.warning = only +
                    ", so it cannot start until the old server, or whatever holds the rest, has "
                    "stopped. The figures above are the most that it would get.";
  } else if (cpu_weight_bytes(*now) > cpu_weight_bytes(alone)) {
    model.warning = only +
                    ". Once the old server, or whatever holds the rest, has stopped, more of the "
                    "model could be on it.";
  } else if (now->memory.context < alone.memory.context || now->notes != alone.notes) {
    model.warning = fmt::format(
        "{}. Once the old server, or whatever holds the rest, has stopped, it could have a context "
        "of up to {} tokens{}.",
        only, alone.memory.context, now->notes != alone.notes ? ", and more speculation" : "");
  }
  return model;
}

void check_text_settings(const Config& config, const gguf::File& file) {
  const Tokenizer tokenizer(file.metadata());
  ChosenTemplate::load(config.chat, config.server.limits.rendering, file.metadata(), tokenizer);
  checked_sampling(config, file, tokenizer);
}

// Does what `serve` does, short of reading the weights.
std::optional<CheckedModel> check_model(const Config& config) {
  log_ignored_settings(config);
  const DeviceChoice choice = chosen_devices(config);
  if (choice.others.empty() || !choice.may_choose) {
    for (const Device& device : choice.all())
      free_bytes_of(device);  // which fails if it is unusable
  }
  const auto path = find_model(config);
  const auto draft_path = find_draft(config);
  if (!path || (!draft_path && !config.draft_model.empty())) return std::nullopt;
  const gguf::File file = gguf::File::open(*path, config.overrides);
  check_text_settings(config, file);
  const ChosenDraft draft(draft_path);
  const ChosenProjector projector(find_projector(config), config);
  return check_memory(*path, {file, config.memory, draft.options(config), projector.options()},
                      choice);
}

void print_settings(const Config& config) {
  for (const auto& [key, choice] : config.choices) {
    const std::string text = key == "tenants" ? describe_tenants(config.tenants) : choice.text;
    fmt::print("{}: {}  # {}\n", key, printable(text), choice.origin);
  }
}

json::object settings_json(const Config& config) {
  json::object settings;
  for (const auto& [key, choice] : config.choices) {
    settings[key] = {{"value", choice.text}, {"origin", choice.origin}};
  }
  return settings;
}

void print_config_text(const Config& config, const std::optional<CheckedModel>& model) {
  print_settings(config);
  if (!model) {
    const std::string missing = config.draft_model.empty() ? "it" : "it or its draft";
    fmt::print("The settings are valid. The model was not checked, since {}.\n",
               config.model.empty() ? "none is named" : missing + " has not been pulled");
    return;
  }
  const MemoryPlan& plan = model->plan;
  const DeviceLayout& layout = plan.needs.layout;
  if (model->had_several_cards)
    fmt::print("On the GPUs: {}.\n", describe_cards(layout, plan.memory_names));
  if (layout.is_split()) {
    fmt::print("On the CPU: {}.\n", describe_cpu_share(layout));
  }
  fmt::print("Speculation: {}.\n", describe_speculation(config, model->draft_kind, plan));
  const std::string token_size =
      plan.pages == 0
          ? ""
          : fmt::format(", at {} a token", format_size(plan.needs.state.page_bytes / kPageTokens));
  fmt::print("The settings are valid, and the model fits: {}{}.\n", describe_plan(plan),
             token_size);
  if (!model->warning.empty()) fmt::print("{}\n", model->warning);
}

void print_config_json(const Config& config, const std::optional<CheckedModel>& model) {
  json::object report{{"settings", settings_json(config)}, {"model", nullptr}};
  if (model) {
    json::object figures = plan_json(model->plan);
    figures["path"] = model->path.string();
    figures["fits_now"] = model->fits_now;
    report["model"] = std::move(figures);
  }
  fmt::print("{}\n", json_text(report));
}

ModelPlanner plan_all(const std::vector<Config>& models, ModelPlanner::Memory measured) {
  ModelPlanner planner(measured);
  planner.set_models(models, false);
  planner.plan({});
  return planner;
}

// Throws the fault of a model that the settings name. A file of the folder is only reported.
void check_planned(const PlannedModel& model) try {
  const Config& config = *model.config;
  if (is_from_folder(config)) return;
  if (!model.failure.empty()) throw Error(model.failure);
  if (!model.facts) return;
  const gguf::File file = gguf::File::open(model.facts->path, config.overrides);
  check_text_settings(config, file);
  warn_of_long_context(read_model_spec(file), model.plan.context);
  for (const UserMessage& note : model.notes) {
    spdlog::warn("{}: {}", printable(model.name()), with_flags(note));
  }
} catch (const Error& error) {
  throw SettingError("the model " + model.name() + ": " + message_of(error));
}

// As with one model, only what does not fit in the whole machine is an error.
void check_several_models(const Config& config, bool as_json) {
  const std::vector<Config> models = list_models(config);
  const ModelPlanner whole = plan_all(models, ModelPlanner::Memory::kWhole);
  const ModelPlanner now = plan_all(models, ModelPlanner::Memory::kFreeNow);
  const auto has_failed = [](const PlannedModel& model) { return !model.failure.empty(); };
  const bool fits_now =
      std::ranges::equal(now.models(), whole.models(), {}, has_failed, has_failed);
  const ModelPlanner& planner = fits_now ? now : whole;
  json::array list;
  for (const PlannedModel& model : planner.models()) {
    check_planned(model);
    list.emplace_back(planned_json(model));
  }
  if (as_json) {
    json::object budget = budget_json(planner);
    budget["fits_now"] = fits_now;
    const json::object report{{"settings", settings_json(config)},
                              {"model", nullptr},
                              {"models", list},
                              {"budget", budget}};
    return fmt::print("{}\n", json_text(report));
  }
  print_settings(config);
  for (const PlannedModel& model : planner.models()) fmt::print("{}.\n", describe_planned(model));
  fmt::print("The settings are valid. {}\n", describe_budget(planner));
  if (fits_now) return;
  fmt::print(
      "Too little of that is free now, so some cannot load until the old server, or whatever holds "
      "the rest, has stopped. The figures above are the most that they would get.\n");
}

}  // namespace

Command check_config_command() {
  const auto as_json = std::make_shared<bool>(false);
  Command command{.name = "check-config",
                  .summary = "Check the settings, and that the models fit, without serving",
                  .example = "ternd check-config --config ternd.yaml"};
  command.options.push_back(
      {"--json", "", "Report in JSON", [as_json](const std::string&) { *as_json = true; }});
  const auto read_config = add_all_setting_options(command, ServiceData::kWithItsSettings);
  command.run = [as_json, read_config] {
    const Config config = read_config();
    check_ledger(config);
    if (config.cluster.is_set()) config.cluster.read_password();
    if (config.server.tls.are_given()) const http::Tls loaded(config.server.tls);
    if (has_several_models(config)) return check_several_models(config, *as_json);
    const std::optional<CheckedModel> model = check_model(config);
    (*as_json ? print_config_json : print_config_text)(config, model);
  };
  return command;
}

}  // namespace ternd
