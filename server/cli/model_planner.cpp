#include "server/cli/model_planner.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/base/host.h"
#include "engine/base/values.h"
#include "server/cli/chosen_device.h"
#include "server/cli/chosen_draft.h"
#include "server/cli/chosen_projector.h"
#include "server/cli/model_facts.h"
#include "server/cli/model_source.h"
#include "server/config/changes.h"
#include "server/config/flag_names.h"

namespace ternd {
namespace {

// Gives nothing if the model or its draft has not been downloaded. Otherwise it notes in `model`
// what the plan says. A projector that `gives_way` is left out if it may be, or else kept off the
// GPU.
std::optional<ModelPlan> plan_within(PlannedModel& model, const DeviceBytes& room,
                                     bool gives_way = false) {
  const Config& config = *model.config;
  const auto path = find_model(config);
  const auto draft_path = find_draft(config);
  if (!path || (!draft_path && !config.draft_model.empty())) return std::nullopt;
  const gguf::File file = gguf::File::open(*path, config.overrides);
  std::vector<DeviceMemory> devices;
  for (const Device& device : planned_devices(config)) {
    devices.push_back({device.info, std::max<int64_t>(room.on(device.memory_name()), 0), true});
  }
  const ChosenProjector chosen(find_projector(config), config);
  ProjectorOptions projector = chosen.options();
  if (gives_way && projector.is_optional) projector.file = nullptr;
  if (gives_way && !projector.on_gpu) projector.on_gpu = false;
  ModelPlan plan =
      plan_model(file, config.memory, ChosenDraft(draft_path).options(config), devices, projector);
  model.facts = read_facts(*path, file, plan.spec, plan.memory.context);
  model.facts->reads_pictures = plan.projector.has_value();
  model.plan = plan.memory;
  model.draft_kind = plan.draft.kind;
  model.notes = plan.notes;
  return plan;
}

bool is_measured(const PlannedModel& model) { return !model.demand.empty(); }

bool has_memory(const PlannedModel& model) { return model.memory.total() > 0; }

void record_fault(PlannedModel& model, const std::exception& error) {
  model.failure = with_flags(message_of(error));
  model.demand.clear();
}

}  // namespace

ModelPlanner::ModelPlanner(Memory measured) : measured_(measured) {
  const bool is_whole = measured == Memory::kWhole;
  devices_[kRam] = {cpu_device().info, is_whole ? total_memory_bytes() : available_memory_bytes()};
}

PlannedModel ModelPlanner::unplanned(std::shared_ptr<const Config> config) {
  std::string stamp = stamp_files(*config);
  return {.config = std::move(config), .stamp = std::move(stamp), .revision = ++revisions_};
}

void ModelPlanner::set_models(std::vector<Config> configs, bool is_sole) {
  const std::vector<PlannedModel> before = std::exchange(models_, {});
  for (Config& config : configs) {
    PlannedModel model = unplanned(std::make_shared<const Config>(std::move(config)));
    const auto old = std::ranges::find(before, model.name(), &PlannedModel::name);
    if (old != before.end() && old->failure.empty() && old->stamp == model.stamp &&
        is_same_model(*old->config, *model.config)) {
      models_.push_back(*old);
      models_.back().config = model.config;
    } else {
      models_.push_back(std::move(model));
    }
  }
  is_sole_ = is_sole;
}

void ModelPlanner::adopt(const ModelFacts& facts, const MemoryPlan& plan) {
  PlannedModel& model = models_.front();
  model.facts = facts;
  model.plan = plan;
  model.stamp = stamp_files(*model.config);  // it may have been downloaded since
  adopted_ = model.memory = planned_bytes(plan, memory_names(*model.config));
  planned_for_ = outline();
}

void ModelPlanner::look_again(const std::string& name) {
  const auto model = std::ranges::find(models_, name, &PlannedModel::name);
  if (model == models_.end()) return;
  if (has_memory(*model) && model->stamp == stamp_files(*model->config)) return;
  *model = unplanned(model->config);
}

bool ModelPlanner::fall_back(int revision, const std::string& cause) {
  const auto model = std::ranges::find(models_, revision, &PlannedModel::revision);
  if (model == models_.end() || model->held.is_within(model->memory)) return false;
  model->failure = cause;
  model->demand.clear();
  model->memory = {};
  planned_for_.clear();
  return true;
}

// The reserve is a GPU's once one is in use, as with one model.
void ModelPlanner::add_devices(const Config& config) {
  const Device device = chosen_device(config);
  const std::string name = device.memory_name();
  if (!devices_.contains(name)) {
    const int64_t bytes =
        measured_ == Memory::kWhole
            ? device.info.bytes
            : start_device(device, {}).backend->free_bytes().value() + adopted_.on(name);
    devices_[name] = {device.info, bytes};
  }
  for (const auto& [known, memory] : devices_) {
    const bool has_reserve = !memory.info.shares_ram || devices_.size() == 1;
    budget_[known] = memory_limit(memory, has_reserve ? config.memory.reserve_bytes : std::nullopt);
  }
}

void ModelPlanner::measure(PlannedModel& model, const DeviceBytes& taken) try {
  const Config& config = *model.config;
  add_devices(config);
  DeviceBytes room;
  for (const auto& [device, limit] : budget_) room.bytes[device] = limit.bytes - taken.on(device);
  if (is_measured(model) && bytes_of(model.demand, &MemoryClaim::least).is_within(room)) return;
  if (const auto plan = plan_within(model, room, /*gives_way=*/true)) {
    model.demand = memory_demand(*plan, config.memory, memory_names(config));
  }
} catch (const DoesNotFit& error) {
  record_fault(model, error);
  if (taken.total() == 0) return;
  model.failure += fmt::format("; the models that are always loaded take at least {}",
                               format_size(taken.total()));
} catch (const std::exception& error) {
  record_fault(model, error);
}

// Once every model has its place, a projector may have what the others leave with useful caches.
void ModelPlanner::measure_with_projector(PlannedModel& model) try {
  const Config& config = *model.config;
  if (!is_measured(model) || has_memory(model) || !find_projector(config)) return;
  DeviceBytes room;
  for (const auto& [device, limit] : budget_) {
    int64_t always = 0;
    int64_t in_turn = 0;
    for (const PlannedModel& other : models_) {
      if (&other == &model) continue;
      const Claimant claimant = claimant_of(other);
      const int64_t bytes = bytes_of(claimant.demand, &MemoryClaim::useful).on(device);
      if (!claimant.is_on_demand) {
        always += bytes;
      } else if (!config.offer.is_on_demand) {
        in_turn = std::max(in_turn, bytes);
      }
    }
    room.bytes[device] = std::max<int64_t>(limit.bytes - always - in_turn, 0);
  }
  if (!bytes_of(model.demand, &MemoryClaim::least).is_within(room)) return;
  if (const auto plan = plan_within(model, room)) {
    model.demand = memory_demand(*plan, config.memory, memory_names(config));
  }
} catch (const std::exception& error) {
  record_fault(model, error);
}

// Each model must fit beside those before it that are always loaded. Those that have memory already
// come first, so that it is the newcomer that fails.
void ModelPlanner::measure_all() {
  std::vector<PlannedModel*> order;
  for (PlannedModel& model : models_) order.push_back(&model);
  std::ranges::stable_sort(order, {}, [](const PlannedModel* model) {
    return std::tuple(model->config->offer.is_on_demand, !has_memory(*model),
                      model->held.total() == 0);
  });
  DeviceBytes taken;
  for (PlannedModel* model : order) {
    if (model->failure.empty()) measure(*model, taken);
    const Claimant claimant = claimant_of(*model);
    if (!claimant.is_on_demand) taken += bytes_of(claimant.demand, &MemoryClaim::least);
    if (model->failure.empty() || !has_memory(*model)) continue;
    model->revision = ++revisions_;
    model->memory = {};
  }
  for (PlannedModel* model : order) measure_with_projector(*model);
}

Division ModelPlanner::divide_afresh() const {
  std::vector<Claimant> claimants;
  for (const PlannedModel& model : models_) claimants.push_back(claimant_of(model));
  return divide_memory(budget_, claimants);
}

Claimant ModelPlanner::claimant_of(const PlannedModel& model) const {
  if (!is_measured(model)) return {fixed_demand(model.held), model.config->offer.is_on_demand};
  Claimant claimant{model.demand, model.config->offer.is_on_demand};
  for (auto& [device, claim] : claimant.demand) {
    if (is_sole_) claim.most = std::max(claim.most, budget_.at(device).bytes);
  }
  return claimant;
}

// Gives nothing unless each of the others gets a useful cache, or as much as it would afresh.
std::optional<Division> ModelPlanner::divide_around(const Running& running,
                                                    const Division& afresh) const {
  const auto is_kept = [&](const PlannedModel& model) {
    return has_memory(model) && running.contains(model.name());
  };
  MemoryBudget budget;
  for (const auto& [device, bytes] : afresh.capacity.bytes) budget[device] = {bytes};
  std::vector<Claimant> claimants;
  for (const PlannedModel& model : models_) {
    claimants.push_back(claimant_of(model));
    if (is_kept(model)) claimants.back().demand = fixed_demand(model.memory);
  }
  Division division = divide_memory(budget, claimants);
  for (size_t i = 0; i < models_.size(); ++i) {
    for (const auto& [device, claim] : claimants[i].demand) {
      const int64_t enough = std::min(claim.useful, afresh.allotments[i].on(device));
      if (division.allotments[i].on(device) < enough) return std::nullopt;
    }
  }
  return division.fits ? std::optional(std::move(division)) : std::nullopt;
}

void ModelPlanner::allot(PlannedModel& model, const DeviceBytes& allotment) try {
  model.revision = ++revisions_;
  model.memory = {};
  if (!plan_within(model, allotment)) return;
  model.allotment = allotment;
  model.memory = planned_bytes(model.plan, memory_names(*model.config));
} catch (const std::exception& error) {
  record_fault(model, error);
}

void ModelPlanner::plan(const Running& running) {
  if (planned_for_ == outline()) return;
  for (PlannedModel& model : models_) {
    model.held = running.contains(model.name()) ? running.at(model.name()) : DeviceBytes();
  }
  measure_all();
  const Division afresh = divide_afresh();
  const Division division = divide_around(running, afresh).value_or(afresh);
  for (size_t i = 0; i < models_.size(); ++i) {
    PlannedModel& model = models_[i];
    const DeviceBytes& allotment = division.allotments[i];
    const bool can_stay = has_memory(model) && model.memory.is_within(allotment) &&
                          (running.contains(model.name()) || model.allotment == allotment);
    if (is_measured(model) && !can_stay) allot(model, allotment);
  }
  capacity_ = division.capacity;
  planned_for_ = outline();
}

ModelPlanner::Outline ModelPlanner::outline() const {
  Outline list;
  for (const PlannedModel& model : models_) list[model.revision] = model.config->offer.is_on_demand;
  return list;
}

}  // namespace ternd
