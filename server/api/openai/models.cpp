#include "server/api/openai/dialect.h"

#include "engine/base/utf8.h"
#include "server/api/model_choice.h"

namespace ternd::api::openai {
namespace {

namespace json = boost::json;

// In the form of llama-server's router, where a model that has failed counts as unloaded.
json::object model_status_json(const ModelInfo& model, const Tenant& tenant) {
  const bool has_failed = model.state == ModelState::kFailed;
  json::object status{{"value", state_name(has_failed ? ModelState::kUnloaded : model.state)}};
  if (has_failed) status["failed"] = true;
  if (!model.failure.empty()) {
    status["error"] = tenant.admin ? to_valid_utf8(model.failure) : std::string(kHiddenFailure);
  }
  return status;
}

json::object model_json(const ModelInfo& model, const Call& call) {
  const std::vector<std::string>& aliases = model.offer.aliases;
  json::object entry{{"id", model.name},
                     {"object", "model"},
                     {"created", call.service.started},
                     {"owned_by", "ternd"},
                     {"aliases", json::array(aliases.begin(), aliases.end())},
                     {"default", model.offer.is_default},
                     {"status", model_status_json(model, *call.caller.tenant)}};
  if (!model.facts) return entry;
  const ModelFacts& facts = *model.facts;
  entry["kind"] = kind_name(facts.kind);
  json::array inputs(1, "text");
  if (facts.reads_pictures) inputs.emplace_back("image");
  entry["architecture"] = json::object{{"input_modalities", std::move(inputs)}};
  entry["max_model_len"] = facts.context;
  entry["meta"] = json::object{{"n_vocab", facts.vocabulary},          {"n_ctx", facts.context},
                               {"n_ctx_train", facts.trained_context}, {"n_embd", facts.width},
                               {"n_params", facts.parameters},         {"size", facts.file_bytes}};
  return entry;
}

// llama-server lists its models a second time, for clients that ask what each can do.
json::object model_abilities_json(const ModelInfo& model) {
  json::array abilities;
  if (model.facts) {
    const ModelKind kind = model.facts->kind;
    abilities.emplace_back(kind == ModelKind::kChat ? "completion" : kind_name(kind));
    if (model.facts->reads_pictures) abilities.emplace_back("multimodal");
  }
  return {{"name", model.name}, {"model", model.name}, {"capabilities", std::move(abilities)}};
}

}  // namespace

http::Response get_models(const Call& call) {
  json::array data;
  json::array abilities;
  for (const ModelInfo& model : call.service.models.list(call.caller.tenant->models)) {
    data.emplace_back(model_json(model, call));
    abilities.emplace_back(model_abilities_json(model));
  }
  return json_response(
      {{"object", "list"}, {"data", std::move(data)}, {"models", std::move(abilities)}});
}

http::Response get_model(const Call& call) {
  return json_response(model_json(choose_model(call.rest, Task::kAny, call), call));
}

}  // namespace ternd::api::openai
