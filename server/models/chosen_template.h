#pragma once

#include <string>

#include "engine/gguf/metadata.h"
#include "server/chat/chat_template.h"
#include "server/config/config.h"

namespace ternd {

// The template that the settings name, or the model's. A model with none gets ChatML if its
// vocabulary has ChatML's tokens, and otherwise a template that refuses every conversation.
struct ChosenTemplate {
  // Throws an Error that names the template if it does not parse, or does not pass text on.
  static ChosenTemplate load(const Config& config, const gguf::Metadata& metadata,
                             const Tokenizer& tokenizer);

  ChatTemplate chat_template;
  std::string source;  // empty if chats are refused
  bool is_fallback = false;
};

}  // namespace ternd
