#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/completion.h"
#include "server/models/served_model.h"
#include "server/reply/tool_calls/tool_catalog.h"

namespace ternd::api {

struct Prompt {
  std::vector<Token> tokens;
  std::vector<Position> resume_points;
  ReplyFormat format;
  ToolCatalog tools;
  std::shared_ptr<const Constraint> constraint;  // for GenerationRequest
  // These two are set for a raw prompt, if the request asks for an echo or log-probabilities.
  std::string text;
  std::vector<size_t> offsets;  // in characters: of each token in `text`, then of its end
  std::vector<MediaSpan> media;
};

// Throws an ApiError that names `field` if the template refuses the conversation.
ChatPrompt render_conversation(const Conversation& conversation, const ChatTemplate& chat_template,
                               const std::string& field);

// Renders, tokenizes and compiles the reply's rules. Throws an ApiError for a prompt that is empty
// or leaves no room to answer, and for rules that cannot be kept.
std::vector<Prompt> prepare_prompts(const CompletionRequest& request, const ServedModel& model,
                                    std::string_view tenant);

}  // namespace ternd::api
