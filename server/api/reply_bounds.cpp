#include "server/api/reply_bounds.h"

#include <algorithm>

#include "engine/base/json.h"
#include "server/base/api_error.h"

namespace ternd::api {

void check_schema_size(const CompletionRequest& request, const RequestLimits& limits) {
  const auto* conversation = std::get_if<Conversation>(&request.input);
  const bool has_tools = conversation != nullptr && !conversation->tools.empty();
  const size_t tool_bytes = has_tools ? json_text(conversation->tools).size() : 0;
  const auto& schema = request.rules.schema;
  const auto& grammar = request.rules.grammar;
  const size_t bytes =
      tool_bytes + (schema ? json_text(*schema).size() : 0) + (grammar ? grammar->bytes() : 0);
  if (bytes <= limits.schema_bytes) return;
  throw ApiError(400, "invalid_value",
                 fmt::format("The tools and schemas have {} bytes, which exceeds {} "
                             "(limits.schema_size).",
                             bytes, limits.schema_bytes),
                 2 * tool_bytes > bytes ? "tools" : request.rules.schema_field);
}

void check_logprob_count(int64_t count, const RequestLimits& limits) {
  if (count <= limits.reply_logprobs) return;
  throw ApiError(
      400, "invalid_value",
      fmt::format("The reply has more than {} log-probabilities (limits.reply_logprobs). "
                  "Stream it, or ask for fewer.",
                  limits.reply_logprobs),
      "logprobs");
}

int capped_max_tokens(int max_tokens, const Post& post) {
  const int64_t of_tenant = post.caller.tenant->limits.max_tokens.value_or(kNoTokenLimit);
  const int of_server = post.service.limits.max_tokens.value_or(kNoTokenLimit);
  return static_cast<int>(std::min<int64_t>({max_tokens, of_tenant, of_server}));
}

int tokens_allowed(const CompletionRequest& request, std::span<const Prompt> prompts,
                   const Post& post) {
  const int max_tokens = capped_max_tokens(request.max_tokens, post);
  if (request.stream || !request.top_logprobs) return max_tokens;
  const RequestLimits& limits = post.service.limits;
  const int context = post.model().engine.limits().context;
  int64_t echoed = 0;
  int64_t generated = 0;
  for (const Prompt& prompt : prompts) {
    const int64_t length = std::ssize(prompt.tokens);
    if (request.echo) echoed += length;
    generated += std::min<int64_t>(max_tokens, context - length);
  }
  const int per_token = 1 + *request.top_logprobs;
  const int64_t least =
      request.ignore_end_tokens ? generated : std::min(generated, std::ssize(prompts));
  check_logprob_count((echoed + least) * request.choices * per_token, limits);
  return static_cast<int>(std::min<int64_t>(max_tokens, limits.reply_logprobs / per_token + 1));
}

}  // namespace ternd::api
