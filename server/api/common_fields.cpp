#include "server/api/common_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/grammar/json_types.h"
#include "server/api/chat_fields.h"
#include "server/api/constraint_fields.h"
#include "server/api/foreign_fields.h"
#include "server/api/sampling_fields.h"

namespace ternd::api {
namespace {

constexpr int kMaxChoices = 128;
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxSaltBytes = 1024;

// `field` is one stop string, or a list of them.
void add_stops(const Field& field, std::vector<std::string>& stops) {
  if (!field) return;
  if (field.is_array() && field.size() > kMaxStops)
    field.refuse(fmt::format("may have up to {} strings", kMaxStops));
  for (const boost::json::value& stop : one_or_many(&field.value())) {
    if (!Field(stop).is_string()) field.refuse("must be a string or an array of strings");
    if (std::ranges::count(stops, std::string_view(stop.get_string())) > 0) continue;
    if (stops.size() == kMaxStops || stop.get_string().size() > kMaxStopBytes) {
      field.refuse(fmt::format("may have up to {} strings of {} bytes", kMaxStops, kMaxStopBytes));
    }
    stops.emplace_back(stop.get_string());
  }
}

int parse_token_limit(const Field& field, int min) {
  return whole_number(field.value()) == -1 ? kNoTokenLimit : field.limit_or(0, min);
}

// The route's own field gives the limit, unless another server's name for it gives a lower one.
int parse_max_tokens(const Field& body, const RouteFields& route) {
  std::optional<int> lowest;
  for (const std::string_view name : route.max_tokens_names) {
    if (!body[name]) continue;
    const int limit = parse_token_limit(body[name], route.least_max_tokens);
    if (!lowest) lowest = limit;
  }
  for (const std::string_view name : {"max_tokens", "max_completion_tokens", "max_output_tokens",
                                      "max_new_tokens", "n_predict", "num_predict"}) {
    if (!body[name] || std::ranges::count(route.max_tokens_names, name) > 0) continue;
    lowest = std::min(lowest.value_or(kNoTokenLimit), parse_token_limit(body[name], 0));
  }
  return lowest.value_or(route.default_max_tokens);
}

std::vector<std::string_view> fields_of_other_routes(const RouteFields& route) {
  std::vector<std::string_view> names = route.refused;
  for (const std::string_view name : {"n_probs", "post_sampling_probs", "return_tokens"}) {
    if (std::ranges::count(route.reports, name) == 0) names.push_back(name);
  }
  return names;
}

}  // namespace

CompletionRequest parse_common_fields(const Field& body, const RequestDefaults& defaults,
                                      const RouteFields& route) {
  refuse_foreign_fields(body, fields_of_other_routes(route));
  if (body["model"] && !body["model"].is_string()) body["model"].refuse("must be a string");
  CompletionRequest request{.rules = {.json_depth = body.json_depth()}};
  request.choices = body["n_cmpl"].or_else(body["n"]).integer_or(1, 1, kMaxChoices);
  if (body["best_of"].limit_or(1, 1) > request.choices) {
    body["best_of"].refuse_unsupported("choices are not ranked, so it may not exceed 'n'");
  }
  request.max_tokens = parse_max_tokens(body, route);
  request.sampling = parse_sampling(body, defaults);
  for (const char* key : {"stop", "stop_sequences", "stopping_strings"})
    add_stops(body[key], request.stops);
  if (request.stops.empty()) request.stops = defaults.reply.stops;
  request.ignore_end_tokens = body["ignore_eos"].boolean_or(defaults.reply.ignore_end_tokens);
  request.reuse_cache = body["cache_prompt"].boolean_or(defaults.reply.reuse_cache);
  request.cache_salt = parse_cache_salt(body);
  request.stream = body["stream"].boolean_or(false);
  read_constraint_fields(body, request.rules);
  const Field format = body["response_format"];
  read_response_format(format, format["json_schema"], "response_format", request.rules);
  return request;
}

void set_conversation(Conversation conversation, const PictureReader& pictures,
                      CompletionRequest& request) {
  conversation.pictures = pictures.in_conversation();
  request.input = std::move(conversation);
  request.pictures = pictures.sent();
}

std::string parse_cache_salt(const Field& body) {
  const Field salt = body["cache_salt"];
  if (salt.string_or("").size() > kMaxSaltBytes) {
    salt.refuse(fmt::format("may have up to {} bytes", kMaxSaltBytes));
  }
  return std::string(salt.string_or(""));
}

}  // namespace ternd::api
