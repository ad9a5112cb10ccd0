#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/metrics/model_sample.h"
#include "server/models/catalog.h"
#include "server/models/model_names.h"
#include "server/models/served_model.h"

namespace ternd {

// A model stays loaded while one of these exists. Dropping it is quick on any thread. Neither it
// nor a ticket may outlive the registry.
using ModelHandle = std::shared_ptr<const ServedModel>;

// A request's place in the line for a model. Dropping it gives up the wait.
class ModelTicket {
 public:
  // Gives null until the model is loaded. Throws an ApiError, with a 503 and the cause, if it could
  // not be.
  ModelHandle take() const;

 private:
  friend class ModelRegistry;
  struct Hold;

  std::shared_ptr<Hold> hold_;
};

struct RegistryHealth {
  bool is_ready = false;      // the models that are to be always loaded have been, at some time
  bool has_started = false;   // the same, but for those that failed
  double silent_seconds = 0;  // since the engine's last heartbeat
  std::optional<std::string> failure;  // of any model's engine
};

// Owns a server's models, and loads and unloads them on threads of its own. It is thread-safe, and
// no method waits for a load.
class ModelRegistry {
 public:
  // `thread` is the one that the models share. With it, `health` sees a stuck step even after its
  // model has begun to unload.
  explicit ModelRegistry(std::shared_ptr<EngineThread> thread = nullptr);
  ~ModelRegistry();  // abandons a load or a download

  // Adds, replaces and removes models. A request that has a ticket is still served.
  void configure(Catalog catalog);

  // `allowed` is a tenant's list of models, and an empty one allows all.
  std::vector<ModelInfo> list(std::span<const std::string> allowed = {}) const;

  // The memory of each model that is loaded or on its way in, by name. While a model is being
  // replaced, this is the old version's.
  std::map<std::string, DeviceBytes> running() const;

  // These two throw the ApiError of `choose_model_by_name`. `wake` is called if the ticket had to
  // wait: once, from any thread, and never after the ticket is gone. It may not use the registry.
  ModelInfo resolve(const ModelQuery& query) const;
  ModelTicket acquire(const ModelQuery& query, std::function<void()> wake);

  // Includes models that have been replaced but still have requests. This does not count as a use.
  // `visit` must be quick, and may not use the registry.
  void for_each_loaded(const std::function<void(const ServedModel&)>& visit) const;

  // The cause for each model that is not served as the catalog has it, by name. Gives nothing
  // while a replacement, or a model that is to be always loaded, has neither loaded nor failed.
  std::optional<std::map<std::string, std::string>> settled_failures() const;

  RegistryHealth health() const;
  std::vector<ModelSample> samples() const;

 private:
  friend class ModelTicket;
  struct State;

  const std::shared_ptr<EngineThread> thread_;
  std::unique_ptr<State> state_;
};

}  // namespace ternd
