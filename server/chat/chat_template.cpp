#include "server/chat/chat_template.h"

#include <algorithm>
#include <boost/json/value.hpp>

#include "engine/base/error.h"
#include "server/chat/builtin_tools.h"
#include "server/chat/channel_shaping.h"
#include "server/chat/learnt_forms.h"
#include "server/chat/message_shaping.h"
#include "server/chat/prompt_pictures.h"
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

bool ends_in_open_turn(const Conversation& conversation) {
  const std::vector<ChatMessage>& messages = conversation.messages;
  return conversation.continues_answer && !messages.empty() &&
         messages.back().role == Role::kAssistant && messages.back().tool_calls.empty();
}

bool involves_tools(const Conversation& conversation) {
  return !conversation.tools.empty() ||
         std::ranges::any_of(conversation.messages, [](const ChatMessage& message) {
           return message.role == Role::kTool || !message.tool_calls.empty();
         });
}

bool forbids_thinking(const Conversation& conversation) {
  const boost::json::value* thinks = conversation.template_kwargs.if_contains("enable_thinking");
  return thinks != nullptr && *thinks == false;
}

// A prompt before it is tokenized.
struct PromptText {
  jinja::Text text;
  ReplyFormat format;
  std::string first_turn;
  std::vector<ChatMessage> shaped;  // the messages that the template got, if they have pictures
};

}  // namespace

class ChatTemplate::Impl {
 public:
  Impl(std::string_view source, const Tokenizer& tokenizer, const ReasoningDefaults& defaults,
       const RenderLimits& limits)
      : template_(parse_template(source)), tokenizer_(tokenizer), defaults_(defaults) {
    const auto render_probe = [this, now = Clock::now()](const Conversation& probe) {
      return std::string(run(probe, now).view());
    };
    // SmolVLM's template takes only lists of parts.
    if (!shows_question(render_probe)) {
      style_.needs_parts = true;
      style_.needs_parts = shows_question(render_probe);
    }
    style_.picture_markup = probe_picture_markup(render_probe, Role::kUser);
    const LearntForms forms = learn_forms(render_probe, source, tokenizer);
    turn_ = forms.turn;
    knows_thinking_ = forms.has_reasoning;
    style_.has_thinking = turn_.has_channels;
    abilities_ = probe_abilities(render_probe, forms.calls);
    // gpt-oss's template prints any word, but the model knows only these.
    using enum ReasoningEffort;
    if (turn_.has_channels) abilities_.efforts = {kLow, kMedium, kHigh};
    assistant_header_ = probe_assistant_header(render_probe);
    limits_ = limits;  // set last, since a probe that hit a limit would look like a missing ability
  }

  ChatPrompt render(const Conversation& conversation, Clock::time_point now) const {
    const PromptText written = write_with_fallback(conversation, now);
    PictureExpansion expansion(written.text, written.shaped, conversation.pictures);
    ChatPrompt prompt{.text = std::string(written.text.view()),
                      .tokens = expansion.tokenize(
                          tokenizer_, tokenizer_.adds_bos() ? tokenizer_.bos() : std::nullopt),
                      .format = written.format};
    prompt.resume_points = find_resume_points(written.first_turn, assistant_header_,
                                              expansion.text(), prompt.tokens, tokenizer_);
    prompt.media = expansion.expand(prompt.tokens, prompt.resume_points);
    return prompt;
  }

  void add_reply_formats(std::vector<ReplyFormat>& formats) const {
    formats.push_back({.calls = tagged_json_form(), .turn = turn_});
    if (abilities_.call_form) formats.push_back({.calls = abilities_.call_form, .turn = turn_});
  }

  const TemplateAbilities& abilities() const { return abilities_; }
  const ReasoningDefaults& defaults() const { return defaults_; }

 private:
  // If the template fails on a conversation with tools, they are written as plain text instead. The
  // schema or past call that it failed on would otherwise fail every later request too.
  PromptText write_with_fallback(const Conversation& conversation, Clock::time_point now) const {
    if (turn_.has_channels) return write_in_channels(conversation, now);
    const bool needs_builtin = !conversation.tools.empty() && !abilities_.tools;
    try {
      return write(conversation, needs_builtin, now);
    } catch (const Error&) {
      if (needs_builtin || !involves_tools(conversation)) throw;
      return write(conversation, true, now);
    }
  }

  PromptText write_in_channels(Conversation conversation, Clock::time_point now) const {
    fit_to_channels(conversation);
    try {
      return write(conversation, false, now);
    } catch (const Error&) {
      if (conversation.tools.empty()) throw;
      describe_parameters_in_text(conversation);
      return write(std::move(conversation), false, now);
    }
  }

  PromptText write(Conversation conversation, bool builtin_tools, Clock::time_point now) const {
    const bool continues = ends_in_open_turn(conversation);
    CallFormPtr calls = builtin_tools ? tagged_json_form() : abilities_.call_form;
    if (conversation.tools.empty()) calls = nullptr;
    for (size_t i = 0; i + (continues ? 1 : 0) < conversation.messages.size(); ++i) {
      ChatMessage& message = conversation.messages[i];
      if (message.role == Role::kAssistant && (knows_thinking_ || abilities_.reasoning))
        split_inline_reasoning(message);
    }
    keep_listed_tools(conversation);
    if (!abilities_.late_system) fold_system_into_results(conversation.messages);
    if (builtin_tools) describe_tools_in_text(conversation);
    if (builtin_tools || !abilities_.calls) write_calls_as_text(conversation);
    const ConversationPictures& pictures = conversation.pictures;
    const bool has_pictures = !pictures.prompts.empty();
    if (has_pictures && style_.shows(pictures)) {
      const bool shows_results =
          abilities_.result_picture_markup.find(pictures.marker) != std::string::npos;
      move_pictures_to_user(conversation.messages, !shows_results);
    }
    const size_t system_bytes = opening_system_bytes(conversation.messages);
    conversation.messages = shape_messages(std::move(conversation.messages), abilities_);
    std::string first_turn = first_turn_text(conversation.messages, system_bytes);
    set_reasoning_kwargs(conversation, defaults_, abilities_.efforts);
    std::vector<ChatMessage> shaped =
        has_pictures ? conversation.messages : std::vector<ChatMessage>();
    PromptText prompt =
        continues ? continue_turn(std::move(conversation), now) : start_turn(conversation, now);
    prompt.format.calls = std::move(calls);
    prompt.format.turn = turn_;
    prompt.first_turn = std::move(first_turn);
    prompt.shaped = std::move(shaped);
    return prompt;
  }

  PromptText start_turn(const Conversation& conversation, Clock::time_point now) const {
    PromptText prompt{run(conversation, now)};
    if (!knows_thinking_) return prompt;
    if (turn_.has_channels) {
      const bool skips = forbids_thinking(conversation) && conversation.add_generation_prompt;
      if (skips) prompt.text.append(turn_.reasoning_opening + turn_.forced_closing());
      prompt.format.thinking = skips ? Thinking::kNever : Thinking::kMayOpen;
      return prompt;
    }
    const auto foreign = prompt.text.foreign();
    const std::string_view tail = jinja::without_trailing_space(
        prompt.text.view().substr(foreign.empty() ? 0 : foreign.back().end));
    if (!tail.ends_with(turn_.reasoning_opening)) {
      if (!tail.ends_with(turn_.reasoning_closing)) prompt.format.thinking = Thinking::kMayOpen;
    } else if (forbids_thinking(conversation)) {
      prompt.text.append(turn_.forced_closing());  // the template ignores `enable_thinking`
    } else {
      prompt.format.thinking = Thinking::kOpen;
    }
    return prompt;
  }

  PromptText continue_turn(Conversation conversation, Clock::time_point now) const {
    ChatMessage& last = conversation.messages.back();
    const auto reasoning = knows_thinking_ ? unfinished_reasoning(last) : std::nullopt;
    if (reasoning) return continue_reasoning(std::move(conversation), *reasoning, now);
    if (!last.content.empty() || !last.reasoning.empty()) {
      if (auto text = run_into_last_message(conversation, now)) {
        return {std::move(*text), {.is_in_answer = true}};
      }
    }
    // There is nothing to continue, or the template leaves the message out.
    const std::string content = std::move(last.content);
    PromptText prompt = restart_turn(std::move(conversation), now);
    prompt.text.append(content, jinja::Origin::kForeign);
    if (!content.empty() && prompt.format.thinking == Thinking::kMayOpen) prompt.format = {};
    return prompt;
  }

  PromptText continue_reasoning(Conversation conversation, std::string_view reasoning,
                                Clock::time_point now) const {
    conversation.template_kwargs["enable_thinking"] = true;
    PromptText prompt = restart_turn(std::move(conversation), now);
    if (prompt.format.thinking != Thinking::kOpen)
      prompt.text.append(turn_.reasoning_opening + (turn_.has_channels ? "" : "\n"));
    prompt.text.append(reasoning, jinja::Origin::kForeign);
    prompt.format.thinking = Thinking::kOpen;
    return prompt;
  }

  PromptText restart_turn(Conversation conversation, Clock::time_point now) const {
    conversation.messages.pop_back();
    conversation.add_generation_prompt = true;
    return start_turn(conversation, now);
  }

  jinja::Text run(const Conversation& conversation, Clock::time_point now) const {
    try {
      return template_.render(template_variables(conversation, tokenizer_, style_),
                              {.now = now, .limits = limits_});
    } catch (const Error& error) {
      fail("chat template, {}", error.what());
    }
  }

  // Returns the text up to the end of the last message's content, if the template writes that.
  std::optional<jinja::Text> run_into_last_message(Conversation conversation,
                                                   Clock::time_point now) const {
    ChatMessage& last = conversation.messages.back();
    if (abilities_.reasoning) split_inline_reasoning(last);
    const size_t trailing =
        last.content.size() - jinja::without_trailing_space(last.content).size();
    // The space shows whether the template trims the message.
    last.content += std::string(kEndMark) + " ";
    conversation.add_generation_prompt = false;
    const jinja::Text text = run(conversation, now);
    const size_t mark = text.view().rfind(kEndMark);
    if (mark == std::string_view::npos) return std::nullopt;
    const bool trims = !text.view().substr(mark + kEndMark.size()).starts_with(' ');
    const size_t spare = mark - jinja::without_trailing_space(text.view().substr(0, mark)).size();
    return text.slice(0, mark - (trims ? std::min(trailing, spare) : 0));
  }

  jinja::Template template_;
  const Tokenizer& tokenizer_;
  ReasoningDefaults defaults_;
  RenderLimits limits_;
  bool knows_thinking_ = false;
  TurnForm turn_;
  VariableStyle style_;
  TemplateAbilities abilities_;
  std::string assistant_header_;
};

std::string_view chatml_template() {
  return "{% for message in messages %}"
         "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
         "{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
}

ChatTemplate::ChatTemplate(std::string_view source, const Tokenizer& tokenizer,
                           const ReasoningDefaults& defaults, const RenderLimits& limits)
    : impl_(std::make_shared<Impl>(source, tokenizer, defaults, limits)), tool_impl_(impl_) {}

ChatTemplate ChatTemplate::refusing(std::string reason, const Tokenizer& tokenizer) {
  ChatTemplate empty("", tokenizer);
  empty.refusal_ = std::move(reason);
  return empty;
}

ChatTemplate ChatTemplate::with_tool_template(const ChatTemplate& other) const {
  ChatTemplate both = *this;
  both.tool_impl_ = other.impl_;
  return both;
}

std::vector<ReplyFormat> ChatTemplate::reply_formats() const {
  std::vector<ReplyFormat> formats;
  impl_->add_reply_formats(formats);
  if (tool_impl_ != impl_) tool_impl_->add_reply_formats(formats);
  return formats;
}

ChatPrompt ChatTemplate::render(const Conversation& conversation, Clock::time_point now) const {
  if (!refusal_.empty()) fail("{}", refusal_);
  return (conversation.tools.empty() ? impl_ : tool_impl_)->render(conversation, now);
}

const TemplateAbilities& ChatTemplate::abilities() const { return impl_->abilities(); }
const ReasoningDefaults& ChatTemplate::reasoning_defaults() const { return impl_->defaults(); }

}  // namespace ternd
