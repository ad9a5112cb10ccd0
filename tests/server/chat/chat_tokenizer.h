#pragma once

#include <boost/json/value.hpp>
#include <string>

#include "engine/tokenizer/tokenizer.h"
#include "server/chat/chat_template.h"
#include "tests/support/tiny_vocabulary.h"

namespace ternd::test {

// The tiny vocabulary, whose BOS is <|endoftext|>, with Qwen's user-defined <think> after it.
inline constexpr Token kThinkToken = 400;

inline Tokenizer chat_tokenizer(bool adds_bos = false) {
  constexpr int32_t kUserDefinedType = 4;
  gguf::Metadata metadata;
  add_tiny_vocabulary(metadata, kThinkToken);
  std::vector<std::string> tokens = *metadata.strings("tokenizer.ggml.tokens");
  auto types = std::get<std::vector<int32_t>>(*metadata.find("tokenizer.ggml.token_type"));
  tokens.emplace_back("<think>");
  types.push_back(kUserDefinedType);
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  metadata.set("tokenizer.ggml.add_bos_token", adds_bos);
  return Tokenizer(metadata);
}

// The spellings of a prompt's control tokens, joined.
inline std::string control_tokens(const ChatPrompt& prompt, const Tokenizer& tokenizer) {
  std::string spellings;
  for (const Token token : prompt.tokens) {
    if (tokenizer.is_control(token)) spellings += tokenizer.piece(token);
  }
  return spellings;
}

// A conversation with `text` in every place that a client can fill.
inline Conversation conversation_full_of(const std::string& text) {
  const std::string id = "call00001";
  const boost::json::object property{{"type", "string"}, {"description", text}};
  const boost::json::object schema{{"type", "object"},
                                   {"properties", boost::json::object{{text, property}}}};
  const boost::json::object function{{"name", text}, {"description", text}, {"parameters", schema}};
  Conversation conversation{
      .messages = {{.role = Role::kSystem, .content = text},
                   {.role = Role::kUser, .content = text, .name = text},
                   {.role = Role::kAssistant, .content = text},
                   {.role = Role::kUser, .content = text},
                   {.role = Role::kAssistant,
                    .content = text,
                    .reasoning = text,
                    .tool_calls = {{.id = id, .name = text, .arguments = {{text, text}}}}},
                   {.role = Role::kTool, .content = text, .tool_call_id = id, .name = text}},
      .template_kwargs = {{"date_string", text}}};
  conversation.tools.push_back(boost::json::object{{"type", "function"}, {"function", function}});
  return conversation;
}

}  // namespace ternd::test
