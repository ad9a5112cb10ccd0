#include "server/api/openai/dialect.h"

namespace ternd::api::openai {
namespace {

namespace json = boost::json;

json::object model_json(const Service& service) {
  return {{"id", service.model.name},
          {"object", "model"},
          {"created", service.started},
          {"owned_by", "ternd"},
          {"max_model_len", service.model.engine.limits().context}};
}

}  // namespace

http::Response get_models(const Call& call) {
  json::array models;
  models.emplace_back(model_json(call.service));
  return json_response({{"object", "list"}, {"data", std::move(models)}});
}

http::Response get_model(const Call& call) { return json_response(model_json(call.service)); }

}  // namespace ternd::api::openai
