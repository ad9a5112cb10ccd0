#include "server/cli/model_planner.h"

#include <algorithm>
#include <functional>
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

// Gives a model's devices, but for the CPU beside GPUs.
using ChooseDevices = std::function<std::vector<Device>(const AskedModel&)>;

// Gives nothing if the model or its draft has not been downloaded. Otherwise it notes in `model`
// what the plan says. A projector that `gives_way` is left out if it may be, or else kept off the
// GPU.
std::optional<ModelPlan> plan_within(PlannedModel& model, const ChooseDevices& choose,
                                     const MemoryGauge& room, bool gives_way = false) {
  const Config& config = *model.config;
  const auto path = find_model(config);
  const auto draft_path = find_draft(config);
  if (!path || (!draft_path && !config.draft_model.empty())) return std::nullopt;
  const gguf::File file = gguf::File::open(*path, config.overrides);
  const ChosenDraft draft(draft_path);
  const ChosenProjector chosen(find_projector(config), config);
  ProjectorOptions projector = chosen.options();
  if (gives_way && projector.is_optional) projector.file = nullptr;
  if (gives_way && !projector.on_gpu) projector.on_gpu = false;
  const AskedModel asked{file, config.memory, draft.options(config), projector};
  ModelPlan plan =
      plan_model(file, asked.memory, asked.draft, measure_devices(choose(asked), room), projector);
  model.facts = read_facts(*path, file, plan.spec, plan.memory.context);
  model.facts->reads_pictures = plan.projector.has_value();
  model.plan = plan.memory;
  model.draft_kind = plan.draft.kind;
  model.notes = plan.notes;
  return plan;
}

// The same on the devices of which the model has `some` memory.
std::optional<ModelPlan> plan_again(PlannedModel& model, const DeviceBytes& some,
                                    const DeviceBytes& room) {
  return plan_within(model,
                     [&](const AskedModel&) { return allotted_devices(*model.config, some); },
                     {[&](const Device& device) { return room.on(device.memory_name()); }, true});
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
  adopted_ = model.memory = planned_bytes(plan, plan.memory_names);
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

const DeviceMemory& ModelPlanner::memory_of(const Device& device) {
  const std::string name = device.memory_name();
  if (!devices_.contains(name)) {
    const int64_t bytes =
        measured_ == Memory::kWhole ? device.info.bytes : free_bytes_of(device) + adopted_.on(name);
    devices_[name] = {device.info, bytes};
  }
  return devices_.at(name);
}

// The reserve is a GPU's once one is in use, as with one model.
void ModelPlanner::add_to_budget(const std::vector<Device>& devices, const Config& config) {
  budget_.try_emplace(kRam);
  for (const Device& device : devices) {
    memory_of(device);
    budget_.try_emplace(device.memory_name());
  }
  for (auto& [name, limit] : budget_) {
    const DeviceMemory& memory = devices_.at(name);
    const bool has_reserve = !memory.info.shares_ram || budget_.size() == 1;
    limit = memory_limit(memory, has_reserve ? config.memory.reserve_bytes : std::nullopt);
  }
}

// `auto` looks for a GPU on which the model leaves the others their useful caches.
std::vector<Device> ModelPlanner::choose_devices(const Config& config, const AskedModel& model,
                                                 const Taken& taken) {
  const auto room_on = [&](const Device& device) -> int64_t {
    const std::string name = device.memory_name();
    if (!device.is_gpu()) return budget_.at(kRam).bytes - taken.least.on(name);
    if (measured_ == Memory::kFreeNow && !devices_.contains(name) &&
        free_bytes_or_none(device) == 0)
      return 0;
    return memory_limit(memory_of(device), config.memory.reserve_bytes).bytes -
           taken.useful.on(name);
  };
  std::vector<Device> devices = choose_cards(chosen_devices(config), model, {room_on, true});
  add_to_budget(devices, config);
  return devices;
}

void ModelPlanner::measure(PlannedModel& model, const Taken& taken) try {
  const Config& config = *model.config;
  const DeviceChoice choice = chosen_devices(config);
  std::vector<Device> settled = choice.all();
  if (choice.may_choose && !choice.others.empty()) {
    std::erase_if(settled,
                  [&](const Device& card) { return model.memory.on(card.memory_name()) == 0; });
  }
  add_to_budget(settled, config);
  const auto room_on = [&](const std::string& name) {
    return budget_.at(name).bytes - taken.least.on(name);
  };
  const auto has_room = [&](const auto& claim) {
    return claim.second.least <= room_on(claim.first);
  };
  if (is_measured(model) && std::ranges::all_of(model.demand, has_room)) return;
  const auto choose = [&](const AskedModel& asked) { return choose_devices(config, asked, taken); };
  const MemoryGauge room{[&](const Device& device) { return room_on(device.memory_name()); }, true};
  if (const auto plan = plan_within(model, choose, room, /*gives_way=*/true)) {
    model.demand = memory_demand(*plan, config.memory, plan->memory.memory_names);
  }
} catch (const DoesNotFit& error) {
  record_fault(model, error);
  if (taken.least.total() == 0) return;
  model.failure += fmt::format("; the models that are always loaded take at least {}",
                               format_size(taken.least.total()));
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
  const DeviceBytes least = bytes_of(model.demand, &MemoryClaim::least);
  if (!least.is_within(room)) return;
  if (const auto plan = plan_again(model, least, room)) {
    model.demand = memory_demand(*plan, config.memory, plan->memory.memory_names);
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
  Taken taken;
  for (PlannedModel* model : order) {
    if (model->failure.empty()) measure(*model, taken);
    const Claimant claimant = claimant_of(*model);
    if (!claimant.is_on_demand) {
      taken.least += bytes_of(claimant.demand, &MemoryClaim::least);
      taken.useful += bytes_of(claimant.demand, &MemoryClaim::useful);
    }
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
  if (!plan_again(model, allotment, allotment)) return;
  model.allotment = allotment;
  model.memory = planned_bytes(model.plan, model.plan.memory_names);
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
