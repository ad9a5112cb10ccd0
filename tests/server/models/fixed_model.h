#pragma once

#include <memory>

#include "server/models/model_registry.h"

namespace ternd::test {

// A registry whose sole model is loaded already. It borrows the model.
inline std::unique_ptr<ModelRegistry> registry_of(const ServedModel& model) {
  auto registry = std::make_unique<ModelRegistry>();
  const ModelSource source{
      .name = model.name,
      .facts = ModelFacts{.kind = model.kind, .context = model.engine.limits().context},
      .loaded = {std::shared_ptr<void>(), &model}};
  registry->configure({.models = {source}, .is_sole = true});
  return registry;
}

}  // namespace ternd::test
