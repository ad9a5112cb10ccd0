#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "engine/engine.h"
#include "server/cli/model_planner.h"
#include "server/models/model_registry.h"

namespace ternd {

class DiskTier;

// Keeps a server's registry in step with its settings: it plans the models, and tells the registry
// how to download and load each.
class ModelKeeper {
 public:
  // `disk` is null if there is no disk tier.
  explicit ModelKeeper(std::shared_ptr<DiskTier> disk = nullptr) : disk_(std::move(disk)) {}

  ModelRegistry& registry() { return registry_; }

  // A sole model is loaded before this returns, and its fault is thrown. Of several, those that are
  // always loaded are only downloaded, and the registry does the rest.
  void start(const Config& config);

  // Takes the result of `list_models`, and returns before any is loaded.
  void reload(std::vector<Config> models, bool is_sole);

  // The sole model's name, or such as "3 models".
  std::string summary() const;

 private:
  void start_sole(const Config& config);
  void prepare(const Config& config, const std::stop_token& stop);
  void fall_back(int revision, const std::string& cause);
  Catalog make_catalog();
  ModelSource make_source(const PlannedModel& model);

  const std::shared_ptr<DiskTier> disk_;
  const std::shared_ptr<EngineThread> engine_thread_ = start_engine_thread();
  mutable std::mutex mutex_;  // held from a plan until the registry has it
  ModelPlanner planner_;
  bool is_sole_ = false;
  ModelRegistry registry_{engine_thread_};  // last, since its threads use the rest
};

}  // namespace ternd
