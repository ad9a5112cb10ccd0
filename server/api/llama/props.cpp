#include "server/api/llama/dialect.h"

#include <boost/json/value.hpp>

#include "engine/base/utf8.h"
#include "server/base/version.h"

namespace ternd::api::llama {
namespace {

namespace json = boost::json;

json::object sampling_json(const SamplingParams& sampling) {
  return {{"n_predict", -1},
          {"temperature", sampling.temperature},
          {"top_k", sampling.top_k},
          {"top_p", sampling.top_p},
          {"min_p", sampling.min_p},
          {"repeat_penalty", sampling.repeat_penalty},
          {"repeat_last_n", sampling.repeat_last_n},
          {"presence_penalty", sampling.presence_penalty},
          {"frequency_penalty", sampling.frequency_penalty}};
}

}  // namespace

json::object props_json(const ServedModel& model) {
  const auto spelling = [&](std::optional<Token> token) {
    return token ? to_valid_utf8(model.tokenizer.piece(*token)) : "";
  };
  return {{"default_generation_settings", json::object{{"n_ctx", model.engine.limits().context},
                                                       {"params", sampling_json(model.sampling)}}},
          {"total_slots", model.slots},
          {"model_alias", model.name},
          {"model_path", model.name},  // the server's folders are none of a tenant's business
          {"modalities", json::object{{"vision", false}, {"audio", false}}},
          {"chat_template", to_valid_utf8(model.template_source)},
          {"bos_token", spelling(model.tokenizer.bos())},
          {"eos_token", spelling(model.tokenizer.eos())},
          {"same_bits", model.same_bits},
          {"build_info", version_line()}};
}

}  // namespace ternd::api::llama
