#include "server/api/reply_bounds.h"

#include <algorithm>
#include <limits>

#include "server/api/api_error.h"
#include "server/text/json.h"

namespace ternd::api {

void check_schema_size(const CompletionRequest& request, const RequestLimits& limits) {
  const auto* conversation = std::get_if<Conversation>(&request.input);
  const bool has_tools = conversation != nullptr && !conversation->tools.empty();
  const size_t tool_bytes = has_tools ? json_text(conversation->tools).size() : 0;
  const auto& schema = request.rules.schema;
  const size_t bytes = tool_bytes + (schema ? json_text(*schema).size() : 0);
  if (bytes <= limits.schema_bytes) return;
  throw ApiError(400, "invalid_value",
                 fmt::format("The tools and schemas have {} bytes, which exceeds {} "
                             "(limits.schema_size).",
                             bytes, limits.schema_bytes),
                 2 * tool_bytes > bytes ? "tools" : request.rules.schema_field);
}

int tokens_allowed(const CompletionRequest& request, std::span<const Prompt> prompts, int context,
                   const RequestLimits& limits) {
  if (request.stream || !request.top_logprobs) return request.max_tokens;
  int64_t echoed = 0;
  int64_t generated = 0;
  for (const Prompt& prompt : prompts) {
    const int64_t length = std::ssize(prompt.tokens);
    if (request.echo) echoed += length;
    generated += std::min<int64_t>(request.max_tokens, context - length);
  }
  const int64_t per_token = int64_t{request.choices} * (1 + *request.top_logprobs);
  const int64_t wanted = (echoed + generated) * per_token;
  if (wanted <= limits.reply_logprobs) return request.max_tokens;
  const int64_t fitting = (limits.reply_logprobs / per_token - echoed) / std::ssize(prompts);
  const bool has_length = request.max_tokens != std::numeric_limits<int>::max();
  const bool must_exceed = fitting <= 0 || (has_length && request.ignore_end_tokens);
  if (!must_exceed) return static_cast<int>(fitting);
  throw ApiError(400, "invalid_value",
                 fmt::format("The reply could have {} log-probabilities, which exceeds {} "
                             "(limits.reply_logprobs). Stream it, or ask for fewer.",
                             wanted, limits.reply_logprobs),
                 "logprobs");
}

}  // namespace ternd::api
