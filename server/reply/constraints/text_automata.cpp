#include "server/reply/constraints/text_automata.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "engine/grammar/json_syntax.h"
#include "server/reply/tags.h"

namespace ternd::constraints {
namespace {

using grammar::AutomatonPtr;
using grammar::phrase;
using grammar::TextUnit;
using Texts = std::vector<std::string>;

AutomatonPtr object_start(bool is_typed, Texts words) {
  if (is_typed) words.insert(words.begin(), {R"("type")", ":", R"("function")", ","});
  words.insert(words.begin(), "{");
  return phrase(words);
}

AutomatonPtr without_starts(AutomatonPtr texts, const std::vector<AutomatonPtr>& starts) {
  for (const AutomatonPtr& start : starts) texts = grammar::unless_it_starts_with(*texts, *start);
  return texts;
}

// To forbid a part of `end` would be to forbid the end itself.
AutomatonPtr bytes_until(std::string_view end, const Words& forbidden) {
  Texts kept;
  for (const std::string_view text : forbidden) {
    if (end.find(text) == std::string_view::npos) kept.emplace_back(text);
  }
  return grammar::text_until({std::string(end)}, kept, TextUnit::kAnyByte);
}

// The words at which CallRecogniser may find a call within prose.
Words call_markers(const CallForm& form) {
  return {form.marker, form.inner_marker, parameter_form()->marker, parameter_form()->inner_marker};
}

void add_reasoning_automata(const TurnForm& turn, TextAutomata& text) {
  const CallForm& form = *text.marked_form;
  text.reasoning_opening = phrase({turn.reasoning_opening});
  text.reasoning_any_text = bytes_until(turn.reasoning_closing, {});
  if (turn.has_channels) {  // a call is a message of its own
    text.reasoning = text.reasoning_or_call = text.reasoning_any_text;
    return;
  }
  text.reasoning = bytes_until(turn.reasoning_closing, call_markers(form));

  // The byte after a marker tells a call from a mention, unless the name comes at once.
  const std::string start = form.spelling.opening + form.spelling.head;
  const bool precedes_slot = is_slot(start.substr(form.marker.size(), 1));
  Texts ends = {turn.reasoning_closing,
                start.substr(0, form.marker.size() + (precedes_slot ? 0 : 1)),
                std::string(parameter_form()->inner_marker)};
  if (!form.inner_marker.empty()) ends.emplace_back(form.inner_marker);
  text.reasoning_or_call = grammar::text_until(ends, {}, TextUnit::kAnyByte);
}

void add_prose_automata(const CallForm& own, TextAutomata& text) {
  Words forbidden = call_markers(*text.marked_form);
  forbidden.insert(forbidden.end(), {own.value_end, parameter_form()->value_end});
  text.prose = bytes_until(text.marked_form->marker, forbidden);
  text.call_start = object_start(false, {R"("name")", ":", "\""});
  text.typed_start = object_start(true, {R"("name")", ":", "\""});

  std::vector<AutomatonPtr> starts = {text.call_start, text.typed_start, text.reasoning_opening,
                                      phrase({std::string(tags::kPython)})};
  for (const bool is_typed : {false, true}) {
    starts.push_back(object_start(is_typed, {R"("arguments")", ":"}));
    starts.push_back(object_start(is_typed, {R"("parameters")", ":"}));
  }
  if (own.marker == "[") {
    starts.push_back(phrase(Texts(own.start.begin(), std::ranges::find_if(own.start, is_slot))));
  }
  text.first_prose = without_starts(text.prose, starts);
  const std::string call_end(tagged_json_form()->end.back());
  text.later_prose = without_starts(
      text.first_prose, {phrase({","}), phrase({";"}), phrase({"]"}), phrase({call_end})});
}

void add_parameter_automata(const CallForm& form, TextAutomata& text) {
  const ParameterSpelling& spelling = *form.spelling.parameters;
  const auto until = [](const std::string& end, const Texts& forbidden) {
    return grammar::text_until({end}, forbidden, TextUnit::kCharacter);
  };
  // A closing that starts a line is known to the reader without that line break too.
  Texts unpadded;
  if (form.value_end != spelling.value_closing) unpadded.emplace_back(form.value_end);
  Texts forbidden = unpadded;
  forbidden.push_back("\n" + std::string(form.string_key[0]));
  text.not_in_values = {std::string(form.value_end), forbidden.back()};

  text.parameter_key = until(spelling.before_string.substr(0, 1), {"\n"});
  text.parameter_text = until(spelling.value_closing, forbidden);
  text.parameter_line = until(spelling.value_closing.substr(0, 1), unpadded);
  const std::vector<AutomatonPtr> brackets = {phrase({"["}), phrase({"{"})};
  text.unbracketed_text = without_starts(text.parameter_text, brackets);
  text.unbracketed_line = without_starts(text.parameter_line, brackets);
}

}  // namespace

const TextAutomata& text_automata(const ReplyFormat& format) {
  static std::mutex mutex;
  static std::map<std::string, TextAutomata> made;
  const CallFormPtr& form = format.calls ? format.calls : tagged_json_form();
  const std::string key = reply_markup({form, Thinking::kMayOpen, format.turn});
  const std::lock_guard lock(mutex);
  if (const auto found = made.find(key); found != made.end()) return found->second;
  TextAutomata text{.marked_form = form->is_bare() ? tagged_json_form() : form};
  add_reasoning_automata(format.turn, text);
  if (!format.turn.has_channels) add_prose_automata(*form, text);
  if (is_tag(form->spelling.quote)) text.tagged.emplace(form->spelling.quote);
  if (form->spelling.parameters) add_parameter_automata(*form, text);
  return made[key] = std::move(text);
}

std::shared_ptr<const grammar::TokenIndex> index_tokens(const Tokenizer& tokenizer,
                                                        std::span<const ReplyFormat> formats) {
  std::string markup(tags::kPython);
  std::vector<AutomatonPtr> broad = {grammar::json_string_rest(), grammar::json_key_rest()};
  for (const ReplyFormat& format : formats) {
    markup += reply_markup({format.calls, Thinking::kMayOpen, format.turn});
    const TextAutomata& text = text_automata(format);
    for (const AutomatonPtr& automaton :
         {text.reasoning, text.prose, text.first_prose, text.later_prose, text.parameter_key,
          text.parameter_text, text.parameter_line, text.unbracketed_text, text.unbracketed_line}) {
      if (automaton && std::ranges::count(broad, automaton) == 0) broad.push_back(automaton);
    }
    if (const auto& tagged = text.tagged) {
      broad.insert(broad.end(), {tagged->string_rest, tagged->plain_string_rest, tagged->bare_key});
    }
  }
  Words tags;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.is_control(token) && markup.find(tokenizer.piece(token)) != std::string::npos) {
      tags.push_back(tokenizer.piece(token));
    }
  }
  return std::make_shared<grammar::TokenIndex>(tokenizer, tags, broad);
}

}  // namespace ternd::constraints
