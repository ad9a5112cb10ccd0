#include "server/api/llama/dialect.h"

#include <boost/json/value.hpp>

#include "engine/base/utf8.h"
#include "server/api/reply_bounds.h"
#include "server/base/version.h"

namespace ternd::api::llama {
namespace {

namespace json = boost::json;

constexpr uint64_t kRandomSeed = 0xFFFFFFFF;  // as llama-server reports it

// What a request may hold. ternd reshapes a conversation for a template that lacks something.
json::object template_caps_json(const ServedModel& model) {
  const bool is_chat = model.kind == ModelKind::kChat;
  return {{"supports_string_content", true},
          {"supports_typed_content", true},
          {"supports_system_role", is_chat},
          {"supports_tools", is_chat},
          {"supports_tool_calls", is_chat},
          {"supports_parallel_tool_calls", is_chat},
          {"supports_object_arguments", is_chat},
          {"supports_preserve_reasoning", is_chat && model.chat_template.abilities().reasoning}};
}

}  // namespace

json::object settings_json(const CompletionRequest& request) {
  const SamplingParams& sampling = request.sampling;
  const int max_tokens = request.max_tokens == kNoTokenLimit ? -1 : request.max_tokens;
  return {{"seed", sampling.seed},
          {"temperature", sampling.temperature},
          {"dynatemp_range", sampling.rare.dynatemp_range},
          {"dynatemp_exponent", sampling.rare.dynatemp_exponent},
          {"top_k", sampling.top_k},
          {"top_p", sampling.top_p},
          {"min_p", sampling.min_p},
          {"top_n_sigma", sampling.rare.top_n_sigma > 0 ? sampling.rare.top_n_sigma : -1.0F},
          {"xtc_probability", sampling.rare.xtc_probability},
          {"xtc_threshold", sampling.rare.xtc_threshold},
          {"typical_p", sampling.rare.typical_p},
          {"repeat_last_n", sampling.repeat_last_n},
          {"repeat_penalty", sampling.repeat_penalty},
          {"presence_penalty", sampling.presence_penalty},
          {"frequency_penalty", sampling.frequency_penalty},
          {"dry_multiplier", sampling.dry.multiplier},
          {"dry_base", sampling.dry.base},
          {"dry_allowed_length", sampling.dry.allowed_length},
          {"dry_penalty_last_n", sampling.dry.last_n},
          {"mirostat", 0},
          {"stop", json::array(request.stops.begin(), request.stops.end())},
          {"max_tokens", max_tokens},
          {"n_predict", max_tokens},
          {"n_keep", 0},
          {"n_discard", 0},
          {"ignore_eos", request.ignore_end_tokens},
          {"stream", request.stream},
          {"n_probs", request.top_logprobs.value_or(0)},
          {"min_keep", 0},
          {"samplers", json::array{"penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p",
                                   "min_p", "xtc", "temperature"}},
          {"timings_per_token", request.reports_usage},
          {"post_sampling_probs", sampling.reports_after_sampling},
          {"lora", json::array()}};
}

http::Reply get_props(const Post& post) {
  const ServedModel& model = post.model();
  const auto spelling = [&](std::optional<Token> token) {
    return token ? to_valid_utf8(model.tokenizer.piece(*token)) : "";
  };
  json::object defaults = settings_json({.max_tokens = capped_max_tokens(kNoTokenLimit, post),
                                         .sampling = model.sampling,
                                         .stops = model.reply.stops,
                                         .ignore_end_tokens = model.reply.ignore_end_tokens});
  defaults["seed"] = model.reply.seed.value_or(kRandomSeed);
  return json_response(
      {{"default_generation_settings",
        json::object{{"n_ctx", model.engine.limits().context}, {"params", std::move(defaults)}}},
       {"total_slots", model.slots},
       {"model_alias", model.name},
       {"model_path", model.name},  // the server's folders are none of a tenant's business
       {"modalities", json::object{{"vision", model.picture_format != nullptr}, {"audio", false}}},
       {"endpoint_slots", post.service.has_slots_route},
       {"endpoint_props", false},
       {"endpoint_metrics", true},
       {"chat_template", to_valid_utf8(model.template_source)},
       {"chat_template_caps", template_caps_json(model)},
       {"bos_token", spelling(model.tokenizer.bos())},
       {"eos_token", spelling(model.tokenizer.eos())},
       {"is_sleeping", false},
       {"same_bits", model.same_bits},
       {"build_info", version_line()}});
}

}  // namespace ternd::api::llama
