#pragma once

#include <boost/json/object.hpp>
#include <filesystem>
#include <string>

#include "engine/gguf/metadata.h"
#include "server/base/request_limits.h"
#include "server/chat/chat_template.h"
#include "server/chat/reasoning.h"

namespace ternd {

struct TemplateOptions {
  std::string name;  // of a built-in template; empty if none was named
  std::filesystem::path file;
  boost::json::object kwargs;
  ReasoningDefaults reasoning;
};

// The template that the options name, or the model's. A model with none gets ChatML if its
// vocabulary has ChatML's tokens, and otherwise a template that refuses every conversation.
struct ChosenTemplate {
  // Throws an Error that names the template if it does not parse, or does not pass text on.
  static ChosenTemplate load(const TemplateOptions& options, const RenderLimits& limits,
                             const gguf::Metadata& metadata, const Tokenizer& tokenizer);

  ChatTemplate chat_template;
  std::string source;  // empty if chats are refused
  bool is_fallback = false;
};

}  // namespace ternd
