#include "server/cli/model_keeper.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>

#include "engine/base/values.h"
#include "kernels/cpu/thread_pool.h"
#include "server/cli/model_list.h"
#include "server/cli/model_source.h"
#include "server/cli/plan_report.h"
#include "server/cli/running_model.h"
#include "server/config/flag_names.h"

namespace ternd {
namespace {

std::shared_ptr<const ServedModel> as_served(const std::shared_ptr<const RunningModel>& model) {
  return {model, &model->served()};
}

// The registry knows nothing of flags.
template <typename Work>
auto naming_flags(const Work& work) {
  try {
    return work();
  } catch (const SettingError& error) {
    throw Error(with_flags(error.message));
  }
}

std::shared_ptr<const ServedModel> load_in_background(const Config& config,
                                                      const SharedLoad& shared,
                                                      const std::shared_ptr<EngineThread>& thread) {
  cpu::ThreadPool::put_caller_in_background();
  const auto began = std::chrono::steady_clock::now();
  const auto model = naming_flags([&] {
    return std::make_shared<const RunningModel>(config, open_model_file(config), shared, thread);
  });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  spdlog::info("loaded: {} in {:.1f} s, on {}: {}", printable(config.model_name), taken.count(),
               model->loaded().device, describe_plan(model->loaded().memory));
  return as_served(model);
}

}  // namespace

void ModelKeeper::start_sole(const Config& config) {
  const auto model = std::make_shared<const RunningModel>(
      config, open_model_file(config), SharedLoad{.disk = disk_}, engine_thread_);
  log_choices(config, model->served(), model->loaded());
  const std::lock_guard lock(mutex_);
  is_sole_ = true;
  planner_.set_models(list_models(config), is_sole_);
  planner_.adopt(model->facts(), model->loaded().memory);
  Catalog catalog = make_catalog();
  catalog.models.front().loaded = as_served(model);
  registry_.configure(std::move(catalog));
}

void ModelKeeper::start(const Config& config) {
  if (!has_several_models(config)) return start_sole(config);
  std::vector<Config> models = list_models(config);
  // Memory is divided once their sizes are known, or the first would have to give some back.
  for (const Config& model : models) {
    try {
      if (!model.offer.is_on_demand) fetch_in_background(model, {});
    } catch (const Error&) {
      // The registry tries again, and reports the cause.
    }
  }
  reload(std::move(models), false);
}

void ModelKeeper::reload(std::vector<Config> models, bool is_sole) {
  const std::lock_guard lock(mutex_);
  for (const PlannedModel& old : planner_.models()) {
    if (std::ranges::count(models, old.name(), &Config::model_name) > 0) continue;
    spdlog::info("no longer offered: {}", printable(old.name()));
  }
  is_sole_ = is_sole;
  planner_.set_models(std::move(models), is_sole);
  Catalog catalog = make_catalog();
  catalog.retries_replacements = true;
  registry_.configure(std::move(catalog));
}

void ModelKeeper::prepare(const Config& config, const std::stop_token& stop) {
  naming_flags([&] { fetch_in_background(config, stop); });
  const std::lock_guard lock(mutex_);
  planner_.look_again(config.model_name);
  registry_.configure(make_catalog());
}

// This precedes the registry's own note of the failure, so the models that had been planned around
// the replacement shrink before they can be found not to fit.
void ModelKeeper::fall_back(int revision, const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (planner_.fall_back(revision, cause)) registry_.configure(make_catalog());
}

Catalog ModelKeeper::make_catalog() {
  const ModelPlanner::Running running = registry_.running();
  const std::vector<PlannedModel> before = planner_.models();
  planner_.plan(running);
  Catalog catalog{.capacity = planner_.capacity(), .is_sole = is_sole_};
  for (size_t i = 0; i < before.size(); ++i) {
    const PlannedModel& model = planner_.models()[i];
    catalog.models.push_back(make_source(model));
    if (model.revision == before[i].revision || !model.failure.empty()) continue;
    const bool gives_way = before[i].memory.total() > 0 && running.contains(model.name());
    spdlog::info("planned: {}{}", describe_planned(model),
                 gives_way ? "; it is loaded again, to leave memory to the others" : "");
  }
  return catalog;
}

ModelSource ModelKeeper::make_source(const PlannedModel& model) {
  const std::shared_ptr<const Config> config = model.config;
  ModelSource source{
      .name = model.name(),
      .offer = config->offer,
      .revision = model.revision,
      .facts = model.facts,
      .memory = model.memory,
      .failure = model.failure,
      .prepare = [this, config](const std::stop_token& stop) { prepare(*config, stop); }};
  if (model.memory.total() == 0) return source;
  const auto ram = planner_.budget().find(kRam);
  source.starting_ram =
      std::min(model.memory.on(kRam), bytes_of(model.demand, &MemoryClaim::useful).on(kRam)) +
      (ram == planner_.budget().end() ? 0 : ram->second.kept_free);
  source.load = [this, config, allotment = model.allotment,
                 revision = model.revision](const std::stop_token& stop) {
    try {
      return load_in_background(*config, {allotment, stop, disk_}, engine_thread_);
    } catch (const std::exception& error) {
      fall_back(revision, error.what());
      throw;
    }
  };
  return source;
}

std::string ModelKeeper::summary() const {
  const std::lock_guard lock(mutex_);
  const std::vector<PlannedModel>& models = planner_.models();
  return models.size() == 1 ? models.front().name() : fmt::format("{} models", models.size());
}

}  // namespace ternd
