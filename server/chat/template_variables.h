#pragma once

#include "engine/tokenizer/tokenizer.h"
#include "server/chat/conversation.h"
#include "server/jinja/map.h"

namespace ternd {

// What templates differ in.
struct VariableStyle {
  bool has_thinking = false;  // a message's reasoning is also its `thinking`
  bool needs_parts = false;   // a message's content is a list of parts, even if it is only text
  // What the template writes for a part that is a picture. If that lacks a conversation's marker,
  // the content has the marker in it.
  std::string picture_markup;

  bool shows(const ConversationPictures& pictures) const {
    return picture_markup.find(pictures.marker) != std::string::npos;
  }
};

// What a template sees. All text from the conversation is marked as foreign, except the roles and
// those kwargs, such as `eos_token`, whose names say that they hold a token.
jinja::Map template_variables(const Conversation& conversation, const Tokenizer& tokenizer,
                              const VariableStyle& style = {});

}  // namespace ternd
