#pragma once

// This folder turns a Conversation into a prompt. It probes what a model's template can express,
// reshapes the messages to fit, renders and tokenizes them, and says what form the reply will have.

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/interface/picture.h"
#include "engine/tokenizer/tokenizer.h"
#include "server/chat/conversation.h"
#include "server/chat/reasoning.h"
#include "server/chat/template_abilities.h"
#include "server/jinja/budget.h"
#include "server/reply/reply_format.h"

namespace ternd {

struct ChatPrompt {
  std::string text;  // with a marker for each picture
  std::vector<Token> tokens;
  std::vector<Position> resume_points;  // for GenerationRequest
  ReplyFormat format;
  std::vector<MediaSpan> media;  // the tokens that are rows of pictures
};

// The template for a model that brings none, but knows ChatML's tokens.
std::string_view chatml_template();

// Turns conversations into prompts. Immutable, and safe to use from many threads.
class ChatTemplate {
 public:
  using Clock = std::chrono::system_clock;

  // Throws an Error, with a line number, if `source` does not parse. Keeps `tokenizer`.
  ChatTemplate(std::string_view source, const Tokenizer& tokenizer,
               const ReasoningDefaults& defaults = {}, const RenderLimits& limits = {});

  // For a model whose format is unknown: `render` throws an Error with this reason.
  static ChatTemplate refusing(std::string reason, const Tokenizer& tokenizer);

  // Returns this template, but with `other` for the conversations that offer tools.
  ChatTemplate with_tool_template(const ChatTemplate& other) const;

  // Only the template writes control tokens: such text in the conversation stays text. Throws an
  // Error if the template refuses the conversation or runs past a limit.
  ChatPrompt render(const Conversation& conversation, Clock::time_point now = Clock::now()) const;

  // The formats that its prompts may have, apart from `thinking` and from having no calls.
  std::vector<ReplyFormat> reply_formats() const;

  const TemplateAbilities& abilities() const;
  const ReasoningDefaults& reasoning_defaults() const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
  std::shared_ptr<const Impl> tool_impl_;  // often the same
  std::string refusal_;
};

}  // namespace ternd
