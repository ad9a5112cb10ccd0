#include "server/reply/constraints/text_automata.h"

#include "engine/grammar/json_syntax.h"
#include "server/reply/tags.h"

namespace ternd::constraints {
namespace {

grammar::AutomatonPtr object_start(bool is_typed, std::vector<std::string> words) {
  if (is_typed) words.insert(words.begin(), {R"("type")", ":", R"("function")", ","});
  words.insert(words.begin(), "{");
  return grammar::phrase(words);
}

TextAutomata make_text_automata() {
  using namespace grammar;
  using enum TextUnit;
  using std::string;
  const string call(tags::kCall);
  const string function(tags::kFunction);
  const string parameter_end(tags::kParameterEnd);
  TextAutomata text{
      .reasoning = text_until({string(tags::kThinkEnd)}, {call, function}, kAnyByte),
      .prose = text_until({call}, {function, parameter_end}, kAnyByte),
      .call_start = object_start(false, {R"("name")", ":", "\""}),
      .typed_start = object_start(true, {R"("name")", ":", "\""}),
      .parameter_key = text_until({">"}, {"\n"}, kCharacter),
      .parameter_text = text_until({"\n" + parameter_end},
                                   {parameter_end, "\n" + string(tags::kParameter)}, kCharacter),
      .parameter_line = text_until({"\n"}, {parameter_end}, kCharacter)};
  text.first_prose = text.prose;
  for (const AutomatonPtr& start :
       {text.call_start, text.typed_start, phrase({string(tags::kThink)}),
        phrase({string(tags::kPython)}), object_start(false, {R"("arguments")", ":"}),
        object_start(true, {R"("arguments")", ":"}), object_start(false, {R"("parameters")", ":"}),
        object_start(true, {R"("parameters")", ":"})}) {
    text.first_prose = unless_it_starts_with(*text.first_prose, *start);
  }
  const auto unbracketed = [](const AutomatonPtr& any) {
    return unless_it_starts_with(*unless_it_starts_with(*any, *phrase({"["})), *phrase({"{"}));
  };
  text.unbracketed_text = unbracketed(text.parameter_text);
  text.unbracketed_line = unbracketed(text.parameter_line);
  text.later_prose = text.first_prose;
  for (const string& mark : {string(","), string(";"), string("]"), string(tags::kCallEnd)}) {
    text.later_prose = unless_it_starts_with(*text.later_prose, *phrase({mark}));
  }
  return text;
}

}  // namespace

const TextAutomata& text_automata() {
  static const TextAutomata text = make_text_automata();
  return text;
}

std::shared_ptr<const grammar::TokenIndex> index_tokens(const Tokenizer& tokenizer) {
  using namespace tags;
  const TextAutomata& text = text_automata();
  return std::make_shared<grammar::TokenIndex>(
      tokenizer, std::vector{kThink, kThinkEnd, kCall, kCallEnd, kPython},
      std::vector{grammar::json_string_rest(), grammar::json_key_rest(), text.reasoning, text.prose,
                  text.first_prose, text.later_prose, text.parameter_key, text.parameter_text,
                  text.parameter_line, text.unbracketed_text, text.unbracketed_line});
}

}  // namespace ternd::constraints
