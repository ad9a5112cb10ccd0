#include "server/cli/plan_report.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <boost/json/value.hpp>

#include "engine/base/values.h"
#include "engine/commands/inspect/model_report.h"
#include "server/cli/chosen_draft.h"

namespace ternd {
namespace {

std::string describe_bytes(const DeviceBytes& memory) {
  std::vector<std::string> parts;
  for (const auto& [device, bytes] : memory.bytes) {
    if (bytes > 0) parts.push_back(fmt::format("{} of {}", format_size(bytes), device));
  }
  return fmt::format("{}", fmt::join(parts, " and "));
}

boost::json::object bytes_json(const DeviceBytes& memory) {
  boost::json::object by_device;
  for (const auto& [device, bytes] : memory.bytes) by_device[device] = bytes;
  return by_device;
}

boost::json::array stages_json(const MemoryPlan& plan) {
  boost::json::array stages;
  for (const Stage& stage : plan.needs.layout.stages) {
    stages.push_back(
        boost::json::object{{"memory", plan.memory_names[stage.device]}, {"layers", stage.layers}});
  }
  return stages;
}

std::string describe_expert_cache(const MemoryNeeds& needs) {
  return fmt::format("{} of experts in pinned RAM, with {} of the GPU's memory for them",
                     format_size(needs.pinned_expert_bytes), format_size(needs.expert_cache_bytes));
}

bool fit_together(const ModelPlanner& planner) {
  DeviceBytes all;
  for (const PlannedModel& model : planner.models()) all += model.memory;
  return all.is_within(planner.capacity());
}

}  // namespace

void log_choices(const Config& config, const ServedModel& served, const LoadedModel& model) {
  const ModelSpec& shape = model.spec;
  const MemoryPlan& plan = model.memory;
  const SamplingParams& sampling = served.sampling;
  spdlog::info("model: {} ({}, {} of weights)", served.name, to_string(shape),
               format_size(plan.needs.weight_bytes));
  spdlog::info("device: {}", model.device);
  if (plan.needs.layout.caches_experts()) {
    spdlog::info("expert cache: {}", describe_expert_cache(plan.needs));
  }
  spdlog::info("context: {} tokens (trained on {}), {} slots", plan.context, shape.context,
               config.engine.slots);
  if (plan.pages == 0) return;
  spdlog::info("cache: {} tokens of {}, {} a token, up to {}", int64_t{plan.pages} * kPageTokens,
               cache_name(config.memory.key_type, config.memory.value_type),
               format_size(plan.needs.state.page_bytes / kPageTokens),
               format_size(plan.pages * plan.needs.state.page_bytes));
  if (const int pages = plan.needs.state.lead_pages + plan.needs.state.tail_pages; pages > 0) {
    spdlog::info("precise tokens: {} of that cache for each running sequence",
                 format_size(pages * plan.needs.state.page_bytes));
  }
  if (const WindowPlan& window = plan.needs.state.window; window.pages > 0) {
    spdlog::info("sliding window: {} of that cache for each running sequence and each snapshot",
                 format_size(window.most_pages(plan.context, 0) * plan.needs.state.page_bytes));
  }
  if (plan.needs.state.state_pages > 0) {
    spdlog::info("recurrent state: {} of that cache for each running sequence and each snapshot",
                 format_size(plan.needs.state.state_pages * plan.needs.state.page_bytes));
  }
  if (served.kind != ModelKind::kChat) return;
  if (model.picture_format) {
    spdlog::info("pictures: {}, on {}", to_string(model.picture_format->spec()),
                 model.picture_device);
  }
  spdlog::info("speculation: {}", describe_speculation(config, model.draft_kind, plan));
  spdlog::info("sampling: temperature {}, top-k {}, top-p {}, min-p {}, repeat penalty {}",
               sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
               sampling.repeat_penalty);
}

std::string describe_plan(const MemoryPlan& plan) {
  std::string weights = format_size(plan.needs.weight_bytes) + " of weights";
  if (plan.needs.layout.caches_experts()) weights += " (" + describe_expert_cache(plan.needs) + ")";
  if (plan.pages == 0) {
    return fmt::format("{}, and inputs of up to {} tokens", weights, plan.context);
  }
  return fmt::format("{}, a context of {} tokens, and a cache of {} tokens in {}", weights,
                     plan.context, int64_t{plan.pages} * kPageTokens,
                     format_size(plan.pages * plan.needs.state.page_bytes));
}

std::string describe_planned(const PlannedModel& model) {
  const ModelOffer& offer = model.config->offer;
  const std::string start = fmt::format(
      "{} ({}{}{})", printable(model.name()),
      model.facts ? std::string(kind_name(model.facts->kind)) + ", " : "",
      offer.is_on_demand ? "on demand" : "always loaded", offer.is_default ? ", the default" : "");
  if (!model.failure.empty()) return start + " cannot be loaded: " + printable(model.failure);
  if (!model.facts) return start + " has not been pulled, so it has no part of the memory yet";
  const DeviceLayout& layout = model.plan.needs.layout;
  return fmt::format(
      "{} takes up to {}: {}{}{}", start, describe_bytes(model.memory), describe_plan(model.plan),
      layout.card_stages().size() > 1 ? "; " + describe_cards(layout, model.plan.memory_names) : "",
      layout.is_split() ? "; on the CPU: " + describe_cpu_share(layout) : "");
}

std::string describe_budget(const ModelPlanner& planner) {
  if (planner.capacity().total() <= 0) return "There is no model to plan for.";
  return fmt::format("The budget is {}, {}.", describe_bytes(planner.capacity()),
                     fit_together(planner) ? "which holds all of the models at once"
                                           : "so the on-demand models take turns");
}

boost::json::object plan_json(const MemoryPlan& plan) {
  return {{"weight_bytes", plan.needs.weight_bytes},
          {"context", plan.context},
          {"cache_tokens", int64_t{plan.pages} * kPageTokens},
          {"cache_bytes", plan.pages * plan.needs.state.page_bytes},
          {"cache_bytes_per_token", plan.needs.state.page_bytes / kPageTokens},
          {"expert_cache_bytes", plan.needs.expert_cache_bytes},
          {"pinned_expert_bytes", plan.needs.pinned_expert_bytes},
          {"draft_weight_bytes", plan.needs.draft.weight_bytes},
          {"draft_cache_bytes", plan.pages * plan.needs.draft.own_page_bytes},
          {"stages", stages_json(plan)}};
}

boost::json::object planned_json(const PlannedModel& model) {
  const ModelOffer& offer = model.config->offer;
  const bool has_plan = model.facts && model.failure.empty();
  boost::json::object report = has_plan ? plan_json(model.plan) : boost::json::object();
  report["name"] = model.name();
  report["load"] = offer.is_on_demand ? "on_demand" : "always";
  report["default"] = offer.is_default;
  if (!model.failure.empty()) report["failure"] = model.failure;
  if (!has_plan) return report;
  report["path"] = model.facts->path.string();
  report["kind"] = kind_name(model.facts->kind);
  report["memory_bytes"] = bytes_json(model.memory);
  return report;
}

boost::json::object budget_json(const ModelPlanner& planner) {
  return {{"bytes", bytes_json(planner.capacity())}, {"holds_all", fit_together(planner)}};
}

}  // namespace ternd
