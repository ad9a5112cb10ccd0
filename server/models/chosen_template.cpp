#include "server/models/chosen_template.h"

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "server/base/request_limits.h"
#include "server/chat/named_templates.h"
#include "server/config/text_file.h"
#include "server/jinja/unicode.h"

namespace ternd {
namespace {

// Blank lines after a file's last statement are its editor's, and would end every prompt.
std::string_view without_closing_blanks(std::string_view text) {
  const std::string_view kept = jinja::without_trailing_space(text);
  return kept.ends_with("%}") || kept.ends_with("#}") ? kept : text;
}

// Each of these parses as a template, and would put garbage into every prompt.
void check_template_file(std::string_view text) {
  if (text.empty()) fail("the chat template is empty");
  if (text.find('\0') != std::string_view::npos) {
    fail("the chat template is in UTF-16, or is not text; save it as UTF-8");
  }
  if (!is_valid_utf8(text)) fail("the chat template is not in UTF-8; save it as that");
  if (try_parse_json(text, RequestLimits().json_depth)) {
    fail("the file is JSON; save the chat template alone, without JSON's quotes and escapes");
  }
  const std::string_view word = jinja::without_trailing_space(text);
  if (named_template(word)) fail("the file holds only a name; give --chat-template {}", word);
}

// A template that refuses the probes says so to each client too, and may only need a variable.
void check_keeps_text(const ChatTemplate& chat_template, const Config& config) {
  const ChatMessage question{Role::kUser, "Is \"1 < 2\" True?\n\n  It's caf\u00e9 & C:\\dir."};
  const std::vector<ChatMessage> probes[] = {{question},
                                             {{Role::kSystem, "The system's text."},
                                              {Role::kUser, "An earlier question?"},
                                              {Role::kAssistant, "An earlier answer."},
                                              question}};
  for (const std::vector<ChatMessage>& messages : probes) {
    std::string prompt;
    try {
      prompt = chat_template
                   .render({.messages = messages, .template_kwargs = config.chat_template_kwargs})
                   .text;
    } catch (const Error&) {
      continue;
    }
    for (const ChatMessage& message : messages) {
      if (prompt.find(message.content) != std::string::npos) continue;
      fail("the chat template loses or changes the text of {}",
           messages.size() == 1 ? "a user's message" : "a conversation of several turns");
    }
  }
}

bool knows_chatml(const Tokenizer& tokenizer) {
  int found = 0;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    found += tokenizer.piece(token) == "<|im_start|>" || tokenizer.piece(token) == "<|im_end|>";
  }
  return found >= 2;
}

ChosenTemplate use_template(std::string_view source, const Config& config,
                            const Tokenizer& tokenizer) {
  const ChatTemplate parsed(source, tokenizer, config.reasoning, config.server.limits.rendering);
  check_keeps_text(parsed, config);
  return {parsed, std::string(source)};
}

ChosenTemplate use_template_file(const Config& config, const Tokenizer& tokenizer) {
  const std::string text = read_text_file(config.chat_template_file);
  try {
    check_template_file(without_byte_order_mark(text));
    return use_template(without_closing_blanks(without_byte_order_mark(text)), config, tokenizer);
  } catch (const Error& error) {
    fail("{}: {}", config.chat_template_file.string(), error.what());
  }
}

ChosenTemplate use_fallback_template(const Config& config, const Tokenizer& tokenizer) {
  ChosenTemplate chosen =
      knows_chatml(tokenizer)
          ? use_template(chatml_template(), config, tokenizer)
          : ChosenTemplate{ChatTemplate::refusing(
                "the model has no chat template; start ternd with --chat-template NAME (chatml, "
                "llama2, llama3, mistral or gemma) or --chat-template-file",
                tokenizer)};
  chosen.is_fallback = true;
  return chosen;
}

}  // namespace

ChosenTemplate ChosenTemplate::load(const Config& config, const gguf::Metadata& metadata,
                                    const Tokenizer& tokenizer) {
  if (!config.chat_template_file.empty()) return use_template_file(config, tokenizer);
  if (!config.chat_template.empty()) {
    return use_template(named_template(config.chat_template).value(), config, tokenizer);
  }
  const std::string source = metadata.string("tokenizer.chat_template").value_or("");
  if (source.empty()) return use_fallback_template(config, tokenizer);
  try {
    return use_template(source, config, tokenizer);
  } catch (const Error& error) {
    fail("{}; --chat-template or --chat-template-file replaces the model's template", error.what());
  }
}

}  // namespace ternd
