#include "server/chat/learnt_forms.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "server/chat/call_spelling.h"
#include "server/reply/tool_calls/reply_parser.h"

namespace ternd {
namespace {

constexpr std::string_view kMarkedQuestion = "PROBE_QUESTION";
constexpr std::string_view kMarkedAnswer = "PROBE_ANSWER";
constexpr std::string_view kMarkedThought = "PROBE_THOUGHT";

// A shorter marker would be found in ordinary prose. The other two bound the work of learning, and
// the size of a grammar's automata.
constexpr size_t kShortestMarker = 3;
constexpr size_t kLongestMarker = 64;
constexpr size_t kLongestTurn = 4096;

// Some templates drop all past reasoning, and only mention its tags.
constexpr std::pair<std::string_view, std::string_view> kMentionedTags[] = {
    {tags::kThink, tags::kThinkEnd}, {"[THINK]", "[/THINK]"}};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view text_before(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark));
}

std::string_view text_after(std::string_view text, std::string_view mark) {
  return contains(text, mark) ? text.substr(text.find(mark) + mark.size()) : std::string_view();
}

// What `text` has beyond the start that it shares with `other`.
std::string_view beyond(std::string_view text, std::string_view other) {
  return without_blanks(
      text.substr(text.starts_with(other) ? other.size() : shared_start(text, other)));
}

bool is_marker(std::string_view text) {
  return text.size() >= kShortestMarker && text.size() <= kLongestMarker;
}

bool has_usable_markers(const CallForm& form) {
  const auto is_short = [](std::string_view word) { return word.size() <= kLongestMarker; };
  if (!std::ranges::all_of(markup_words(form.text), is_short)) return false;
  if (!form.spelling.parameters) return is_marker(form.marker) || form.is_bare();
  // A grammar ends a key, and may end a value, at a single byte.
  const ParameterSpelling& spelling = *form.spelling.parameters;
  return is_marker(form.marker) && is_marker(form.value_end) && is_valid_utf8(form.text) &&
         is_valid_utf8(spelling.before_string.substr(0, 1) + spelling.value_closing.substr(0, 1));
}

boost::json::array marked_tools() {
  boost::json::array tools;
  for (const ToolCall& call : marked_calls()) {
    boost::json::object properties;
    for (const auto& member : call.arguments) {
      properties[member.key()] = {{"type", member.value().is_string() ? "string" : "integer"},
                                  {"description", "Any."}};
    }
    const boost::json::object parameters{
        {"type", "object"}, {"properties", properties}, {"required", boost::json::array()}};
    const boost::json::object function{
        {"name", call.name}, {"description", "Any."}, {"parameters", parameters}};
    tools.push_back(boost::json::object{{"type", "function"}, {"function", function}});
  }
  return tools;
}

// The model varies its headers in ways that no template shows.
LearntForms forms_of_channels() {
  return {.calls = channel_form(),
          .turn = {.reasoning_opening = std::string(tags::kAnalysisHeader),
                   .reasoning_closing = std::string(tags::kMessageEnd),
                   .has_channels = true},
          .has_reasoning = true};
}

class FormLearner {
 public:
  FormLearner(const RenderProbe& render, const Tokenizer& tokenizer)
      : render_(render), tokenizer_(tokenizer) {
    for (const Token token : tokenizer.end_tokens()) {
      if (!tokenizer.piece(token).empty()) end_tokens_.push_back(tokenizer.piece(token));
    }
    if (written({}).empty()) tools_.clear();
    prompt_ = written({});
    const std::string answered = written(ChatMessage{Role::kAssistant, std::string(kMarkedAnswer)});
    before_answer_ = text_before(answered, kMarkedAnswer);
    after_answer_ = text_after(answered, kMarkedAnswer);
  }

  LearntForms learn(std::string_view source) {
    if (before_answer_.ends_with(tags::kFinalHeader)) return forms_of_channels();
    forms_.has_reasoning = learn_reasoning() || find_mentioned_tags(source);
    const std::vector<Token> closing = tokenizer_.encode(forms_.turn.reasoning_closing);
    forms_.turn.has_control_tags = closing.size() == 1 && tokenizer_.is_reply_markup(closing[0]);
    const std::string one = written(calling(1));
    learn_calls(calls_in(one), calls_in(written(calling(2))));
    learn_answer(one);
    return forms_;
  }

 private:
  // What follows the question: the generation prompt, or else the reply as history. It is empty if
  // the template refuses.
  std::string written(const std::optional<ChatMessage>& reply, bool thinks = false) const {
    Conversation conversation{.messages = {{Role::kUser, std::string(kMarkedQuestion)}},
                              .tools = tools_,
                              .add_generation_prompt = !reply};
    if (reply) conversation.messages.push_back(*reply);
    if (thinks) conversation.template_kwargs["enable_thinking"] = true;
    try {
      return std::string(
          text_after(render_(conversation), kMarkedQuestion).substr(0, kLongestTurn));
    } catch (const Error&) {
      return {};
    }
  }

  static ChatMessage calling(int calls) {
    return {.role = Role::kAssistant,
            .tool_calls = {marked_calls().begin(), marked_calls().begin() + calls}};
  }

  // Some templates keep reasoning only beside calls.
  bool learn_reasoning() {
    for (ChatMessage reply :
         {ChatMessage{Role::kAssistant, std::string(kMarkedAnswer)}, calling(1)}) {
      reply.reasoning = kMarkedThought;
      const std::string text = written(reply, true);
      const std::string_view rest = text_after(text, kMarkedThought);
      const Words words = markup_words(text_before(rest, kMarkedAnswer));
      if (words.empty()) continue;
      const bool ends_in_words = !is_tag(words[0]) && contains(rest, kMarkedAnswer);
      const std::string_view closing =
          ends_in_words ? without_blanks(text_before(rest, kMarkedAnswer)) : words[0];
      const std::string_view opening = opening_in(text_before(text, kMarkedThought), closing);
      if (!is_marker(opening) || !is_marker(closing)) continue;
      forms_.turn = {std::string(opening), std::string(closing)};
      return true;
    }
    return false;
  }

  std::string_view opening_in(std::string_view before_thought, std::string_view closing) const {
    const std::string_view added = beyond(before_thought, before_answer_);
    if (!added.empty()) return added;
    // Either a plain answer has an empty block, or only the generation prompt opens one.
    const Words words = markup_words(before_thought);
    const bool has_empty_block = !words.empty() && contains(before_answer_, closing);
    return has_empty_block ? words.back() : beyond(prompt_, before_answer_);
  }

  bool find_mentioned_tags(std::string_view source) {
    for (const auto& [opening, closing] : kMentionedTags) {
      if (!contains(source, opening) && !contains(source, closing)) continue;
      forms_.turn = {std::string(opening), std::string(closing)};
      return true;
    }
    return false;
  }

  std::string_view without_empty_block(std::string_view text) const {
    const std::string& closing = forms_.turn.reasoning_closing;
    return contains(text, closing) ? without_blanks(text_after(text, closing)) : text;
  }

  std::string_view before_end_token(std::string_view text) const {
    for (const std::string_view token : end_tokens_) text = text_before(text, token);
    return without_blanks(text);
  }

  // Leaves out what a turn has around any reply.
  std::string calls_in(std::string_view turn) const {
    std::string_view text = without_empty_block(beyond(turn, before_answer_));
    text.remove_suffix(shared_end(text, after_answer_));
    const Words ending = markup_words(after_answer_);
    if (!ending.empty() && is_tag(ending[0])) {
      text = text.substr(0, text.find(ending[0], text.rfind(marked_calls()[0].name)));
    }
    return std::string(before_end_token(text));
  }

  // JSON in <tool_call> is read with its members in any order, so it serves where none is found.
  void learn_calls(const std::string& one, const std::string& both) {
    if (std::optional<CallSpelling> spelling = find_call_spelling(one, both)) {
      const auto form = std::make_shared<const CallForm>(std::move(*spelling));
      const bool is_single = !form->spelling.allows_several;
      if (has_usable_markers(*form) &&
          reads_back(form, is_single ? one : both, is_single ? 1 : 2)) {
        forms_.calls = form;
        return;
      }
    }
    const CallFormPtr& usual = tagged_json_form();
    if (one.starts_with(usual->marker) && reads_back(usual, one, 1)) forms_.calls = usual;
  }

  bool reads_back(const CallFormPtr& form, std::string_view text, size_t calls) const {
    const ToolCatalog catalog(marked_tools());
    const ReplyRules no_strays{.tool_choice = ToolChoice::kRequired};
    const auto pieces = ReplyParser({form}, no_strays, catalog).push(text, Rest::kNothing);
    if (pieces.size() != 2 * calls) return false;
    for (size_t i = 0; i < calls; ++i) {
      const ToolCall& call = marked_calls()[i];
      const auto arguments = try_parse_json(pieces[2 * i + 1].text, 1);
      if (pieces[2 * i] != ReplyPiece{ReplyPiece::Kind::kCall, call.name} || !arguments ||
          *arguments != call.arguments) {
        return false;
      }
    }
    return true;
  }

  // An answer's closing is what follows an answer, but does not follow calls.
  void learn_answer(std::string_view calling_turn) {
    const std::string_view opening = without_empty_block(beyond(before_answer_, prompt_));
    if (!is_marker(opening) || !is_tag(markup_words(opening)[0]) ||
        contains(opening, forms_.turn.reasoning_opening)) {
      return;
    }
    forms_.turn.answer_opening = opening;
    std::string_view closing = after_answer_;
    closing.remove_suffix(shared_end(closing, calling_turn));
    closing = before_end_token(closing);
    if (is_marker(closing) && is_tag(closing)) forms_.turn.answer_closing = closing;
  }

  const RenderProbe& render_;
  const Tokenizer& tokenizer_;
  std::vector<std::string_view> end_tokens_;
  boost::json::array tools_ = marked_tools();
  // These three are what the template writes after the question.
  std::string prompt_;
  std::string before_answer_;
  std::string after_answer_;
  LearntForms forms_;
};

}  // namespace

LearntForms learn_forms(const RenderProbe& render, std::string_view source,
                        const Tokenizer& tokenizer) {
  return FormLearner(render, tokenizer).learn(source);
}

}  // namespace ternd
