#include "server/chat/chat_template.h"

#include "engine/error.h"
#include "server/chat/message_shaping.h"
#include "server/chat/resume_points.h"
#include "server/chat/template_variables.h"
#include "server/jinja/template.h"

namespace ternd {
namespace {

// Follows the content of a message that is to be continued, and shows where the template put it.
constexpr std::string_view kEndMark = "TERND_END_OF_MESSAGE";

jinja::Template parse_template(std::string_view source) {
  try {
    return jinja::Template(source);
  } catch (const Error& error) {
    fail("chat template, {}", error.what());
  }
}

bool is_continued(const ChatMessage& last) {
  return last.role == Role::kAssistant && last.tool_calls.empty();
}

}  // namespace

class ChatTemplate::Impl {
 public:
  Impl(std::string_view source, const Tokenizer& tokenizer)
      : template_(parse_template(source)), tokenizer_(tokenizer) {
    const auto render_probe = [this, now = Clock::now()](const Conversation& probe) {
      return std::string(run(probe, now).view());
    };
    abilities_ = probe_abilities(render_probe);
    assistant_header_ = probe_assistant_header(render_probe);
  }

  ChatPrompt render(const Conversation& conversation, Clock::time_point now) const {
    const jinja::Text text = shape_and_run(conversation, now);
    ChatPrompt prompt{std::string(text.view()), tokenize(text)};
    prompt.resume_points = find_resume_points(conversation.messages, assistant_header_, text,
                                              prompt.tokens, tokenizer_);
    return prompt;
  }

 private:
  jinja::Text shape_and_run(Conversation conversation, Clock::time_point now) const {
    conversation.messages = shape_messages(std::move(conversation.messages), abilities_);
    const bool continues =
        !conversation.messages.empty() && is_continued(conversation.messages.back());
    return continues ? run_to_continue(std::move(conversation), now) : run(conversation, now);
  }

  jinja::Text run(const Conversation& conversation, Clock::time_point now) const {
    try {
      return template_.render(template_variables(conversation, tokenizer_), {.now = now});
    } catch (const Error& error) {
      fail("chat template, {}", error.what());
    }
  }

  jinja::Text run_to_continue(Conversation conversation, Clock::time_point now) const {
    const ChatMessage last = conversation.messages.back();
    if (!last.content.empty() || !last.reasoning.empty()) {
      // The space shows whether the template trims the message.
      conversation.messages.back().content += std::string(kEndMark) + " ";
      conversation.add_generation_prompt = false;
      const jinja::Text text = run(conversation, now);
      if (const size_t mark = text.view().rfind(kEndMark); mark != std::string_view::npos) {
        const bool trims = !text.view().substr(mark + kEndMark.size()).starts_with(' ');
        const size_t trailing =
            last.content.size() - jinja::without_trailing_space(last.content).size();
        const size_t spare =
            mark - jinja::without_trailing_space(text.view().substr(0, mark)).size();
        return text.slice(0, mark - (trims ? std::min(trailing, spare) : 0));
      }
    }
    // There is nothing to continue, or the template leaves the message out.
    conversation.messages.pop_back();
    conversation.add_generation_prompt = true;
    jinja::Text text = run(conversation, now);
    text.append(last.content, jinja::Origin::kForeign);
    return text;
  }

  std::vector<Token> tokenize(const jinja::Text& text) const {
    std::vector<ByteRange> literal;
    for (const jinja::Text::Range& range : text.foreign())
      literal.push_back({range.begin, range.end});
    std::vector<Token> tokens = tokenizer_.encode(text.view(), {.literal = literal});
    const std::optional<Token> bos = tokenizer_.bos();
    if (bos && tokenizer_.adds_bos() && (tokens.empty() || tokens.front() != *bos)) {
      tokens.insert(tokens.begin(), *bos);
    }
    return tokens;
  }

  jinja::Template template_;
  const Tokenizer& tokenizer_;
  TemplateAbilities abilities_;
  std::string assistant_header_;
};

std::string_view chatml_template() {
  return "{% for message in messages %}"
         "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
         "{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
}

ChatTemplate::ChatTemplate(std::string_view source, const Tokenizer& tokenizer)
    : impl_(std::make_shared<Impl>(source, tokenizer)) {}

ChatPrompt ChatTemplate::render(const Conversation& conversation, Clock::time_point now) const {
  return impl_->render(conversation, now);
}

}  // namespace ternd
