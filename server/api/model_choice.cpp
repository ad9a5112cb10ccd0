#include "server/api/model_choice.h"

#include <fmt/format.h>

#include "server/api/meter.h"
#include "server/api/query.h"

namespace ternd::api {
namespace {

std::optional<ModelKind> kind_for(Task task) {
  switch (task) {
    case Task::kGenerate: return ModelKind::kChat;
    case Task::kEmbed: return ModelKind::kEmbedding;
    case Task::kRank: return ModelKind::kRanking;
    case Task::kAny: break;
  }
  return std::nullopt;
}

std::string model_of_kind(ModelKind kind) {
  return fmt::format("{} {} model", kind == ModelKind::kEmbedding ? "an" : "a", kind_name(kind));
}

void check_kind(const std::string& name, ModelKind kind, Task task, const Call& call) {
  const std::optional<ModelKind> needed = kind_for(task);
  if (!needed || needed == kind) return;
  std::vector<std::string> suitable;
  for (const ModelInfo& model : call.service.models.list(call.caller.tenant->models)) {
    if (model.facts && model.facts->kind == needed) suitable.push_back(model.name);
  }
  const std::string remedy = suitable.empty()
                                 ? "This server offers you none."
                                 : fmt::format("You may use {}.", fmt::join(suitable, ", "));
  throw ApiError(400, "wrong_model_kind",
                 fmt::format("'{}' is {}, and {} needs {}. {}", name, model_of_kind(kind),
                             call.head.path, model_of_kind(*needed), remedy),
                 "model");
}

ModelQuery model_query(std::string_view name, Task task, const Call& call) {
  return {.name = name,
          .allowed = call.caller.tenant->models,
          .kind = kind_for(task),
          .takes_tags = true,
          .hides_failure = !call.caller.tenant->admin};
}

// Clients of llama-server's router say this to look at a model only if it is loaded.
bool forbids_loading(const http::RequestHead& head) {
  const boost::json::value parameters = parse_query(head.query);
  const std::string_view autoload = Field(parameters)["autoload"].string_or("true");
  return autoload == "false" || autoload == "0";
}

}  // namespace

ModelInfo choose_model(std::string_view name, Task task, const Call& call) {
  ModelInfo model = call.service.models.resolve(model_query(name, task, call));
  if (model.facts) check_kind(model.name, model.facts->kind, task, call);
  return model;
}

ModelClaim claim_model(Task task, const Call& call, const http::Wake& wake) {
  const std::string_view name = call.body["model"].string_or("");
  ModelInfo model = choose_model(name, task, call);
  if (model.state != ModelState::kLoaded && forbids_loading(call.head)) {
    throw ApiError(400, "model_not_loaded",
                   fmt::format("'{}' is not loaded, and 'autoload' is false.", model.name),
                   "model");
  }
  // A load may unload others' models, so it is not free even on a route that is not metered.
  if (model.offer.is_on_demand && model.state != ModelState::kLoaded) {
    Meter::check(call.service, *call.caller.tenant, 1);
  }
  return {std::move(model.name), call.service.models.acquire(model_query(name, task, call), wake)};
}

void check_loaded_model(const ServedModel& model, Task task, const Call& call) {
  if (!is_allowed(model.name, call.caller.tenant->models)) {
    throw ApiError(404, "model_not_found", fmt::format("You may no longer use '{}'.", model.name),
                   "model");
  }
  check_kind(model.name, model.kind, task, call);
}

}  // namespace ternd::api
