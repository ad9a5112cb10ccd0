#include "server/models/chosen_template.h"

#include <spdlog/spdlog.h>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "server/base/files.h"
#include "server/base/request_limits.h"
#include "server/chat/named_templates.h"
#include "server/jinja/unicode.h"

namespace ternd {
namespace {

constexpr const char* kNoTemplate =
    "the model has no chat template; start ternd with --chat-template NAME (chatml, llama2, "
    "llama3, mistral or gemma) or --chat-template-file";

constexpr const char* kToolTemplateKey = "tokenizer.chat_template.tool_use";

// Editors add blank lines after a file's last statement, and those would end every prompt.
std::string_view without_closing_blanks(std::string_view text) {
  const std::string_view kept = jinja::without_trailing_space(text);
  return kept.ends_with("%}") || kept.ends_with("#}") ? kept : text;
}

// Each file that this refuses would parse as a template, and would put garbage into every prompt.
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

// A template that refuses a probe is let pass: it may only need a variable from the request, and
// each client is shown its refusal.
void check_keeps_text(const ChatTemplate& chat_template, const boost::json::object& kwargs) {
  const ChatMessage question{Role::kUser, "Is \"1 < 2\" True?\n\n  It's caf\u00e9 & C:\\dir."};
  const std::vector<ChatMessage> probes[] = {{question},
                                             {{Role::kSystem, "The system's text."},
                                              {Role::kUser, "An earlier question?"},
                                              {Role::kAssistant, "An earlier answer."},
                                              question}};
  for (const std::vector<ChatMessage>& messages : probes) {
    std::string prompt;
    try {
      prompt = chat_template.render({.messages = messages, .template_kwargs = kwargs}).text;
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

}  // namespace

ChosenTemplate ChosenTemplate::load(const TemplateOptions& options, const RenderLimits& limits,
                                    const gguf::Metadata& metadata, const Tokenizer& tokenizer) {
  const auto use = [&](std::string_view jinja, bool falls_back = false) {
    const ChatTemplate parsed(jinja, tokenizer, options.reasoning, limits);
    check_keeps_text(parsed, options.kwargs);
    return ChosenTemplate{parsed, std::string(jinja), falls_back};
  };
  if (!options.file.empty()) {
    const std::string text = read_text_file(options.file);
    try {
      check_template_file(without_byte_order_mark(text));
      return use(without_closing_blanks(without_byte_order_mark(text)));
    } catch (const Error& error) {
      fail("{}: {}", options.file.string(), error.what());
    }
  }
  if (!options.name.empty()) return use(named_template(options.name).value());
  const std::string source = metadata.string("tokenizer.chat_template").value_or("");
  if (source.empty() && knows_chatml(tokenizer)) return use(chatml_template(), true);
  if (source.empty()) return {ChatTemplate::refusing(kNoTemplate, tokenizer), "", true};
  try {
    ChosenTemplate chosen = use(source);
    const std::string for_tools = metadata.string(kToolTemplateKey).value_or("");
    try {
      if (for_tools.empty()) return chosen;
      chosen.chat_template = chosen.chat_template.with_tool_template(use(for_tools).chat_template);
    } catch (const Error& error) {
      spdlog::warn("{} is not used: {}", kToolTemplateKey, error.what());
    }
    return chosen;
  } catch (const Error& error) {
    fail("{}; --chat-template or --chat-template-file replaces the model's template", error.what());
  }
}

}  // namespace ternd
