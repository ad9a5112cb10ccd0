#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/load/card_choice.h"
#include "engine/load/memory_budget.h"
#include "server/config/config.h"
#include "server/models/model_info.h"

namespace ternd {

// What is known of one of a server's models before it is loaded.
struct PlannedModel {
  std::shared_ptr<const Config> config;
  std::string stamp;  // of its files
  int revision = 0;   // a new one needs a new load

  // With neither of these two, it has not been downloaded.
  std::optional<ModelFacts> facts;
  std::string failure;

  MemoryDemand demand;                   // empty until its file has been read
  std::optional<DeviceBytes> allotment;  // which it is loaded with; unset if it took what was free
  DeviceBytes memory;                    // what it takes of that
  DeviceBytes held;                      // by the version that was running at the last plan
  MemoryPlan plan;
  DraftKind draft_kind = DraftKind::kNone;
  std::vector<UserMessage> notes;

  const std::string& name() const { return config->model_name; }
};

// Reads the models' headers, and gives each its part of the memory. It downloads and loads nothing,
// and a model's fault becomes that model's `failure`.
class ModelPlanner {
 public:
  enum class Memory { kFreeNow, kWhole };
  using Running = std::map<std::string, DeviceBytes>;  // see ModelRegistry::running

  // RAM is measured now, and a GPU when a model first needs it.
  explicit ModelPlanner(Memory measured = Memory::kFreeNow);

  // A model whose settings and files are as they were keeps its revision. A sole model may use all
  // of the memory.
  void set_models(std::vector<Config> configs, bool is_sole);

  // For a sole model that was loaded with whatever memory was free.
  void adopt(const ModelFacts& facts, const MemoryPlan& plan);

  // Makes the next plan read the model's files again, if they have changed or could not be used.
  void look_again(const std::string& name);

  // For a revision that could not be loaded. Returns true if the version that stays in its place
  // takes more memory, which calls for a new plan.
  bool fall_back(int revision, const std::string& cause);

  // The models that are `running` keep their memory, unless another could not do with the rest. So
  // does one whose replacement has failed or has yet to be downloaded.
  void plan(const Running& running);

  const std::vector<PlannedModel>& models() const { return models_; }
  const MemoryBudget& budget() const { return budget_; }
  const DeviceBytes& capacity() const { return capacity_; }

 private:
  using Outline = std::map<int, bool>;  // whether each revision is on demand

  // By the models that are always loaded, and that have been measured so far.
  struct Taken {
    DeviceBytes least;
    DeviceBytes useful;
  };

  PlannedModel unplanned(std::shared_ptr<const Config> config);
  const DeviceMemory& memory_of(const Device& device);
  void add_to_budget(const std::vector<Device>& devices, const Config& config);
  std::vector<Device> choose_devices(const Config& config, const AskedModel& model,
                                     const Taken& taken);
  void measure_all();
  void measure(PlannedModel& model, const Taken& taken);
  void measure_with_projector(PlannedModel& model);
  Claimant claimant_of(const PlannedModel& model) const;
  Division divide_afresh() const;
  std::optional<Division> divide_around(const Running& running, const Division& afresh) const;
  Outline outline() const;
  void allot(PlannedModel& model, const DeviceBytes& allotment);

  Memory measured_;
  std::map<std::string, DeviceMemory> devices_;
  MemoryBudget budget_;
  DeviceBytes capacity_;
  DeviceBytes adopted_;  // held before the GPUs were measured
  std::vector<PlannedModel> models_;
  Outline planned_for_;
  bool is_sole_ = false;
  int revisions_ = 0;
};

}  // namespace ternd
