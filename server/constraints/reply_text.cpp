#include "server/constraints/reply_text.h"

#include "engine/grammar/json_syntax.h"
#include "server/tools/tags.h"

namespace ternd::constraints {
namespace {

ReplyText make_reply_text() {
  using namespace grammar;
  using enum TextUnit;
  using std::string;
  const string call(tags::kCall);
  const string function(tags::kFunction);
  const string parameter_end(tags::kParameterEnd);
  ReplyText text{
      .reasoning = text_until({string(tags::kThinkEnd)}, {call, function}, kAnyByte),
      .prose = text_until({call}, {function}, kAnyByte),
      .call_start = phrase({"{", R"("name")", ":", "\""}),
      .parameter_key = text_until({">"}, {"\n"}, kCharacter),
      .parameter_text = text_until({"\n" + parameter_end},
                                   {parameter_end, "\n" + string(tags::kParameter)}, kCharacter),
      .parameter_line = text_until({"\n"}, {parameter_end}, kCharacter)};
  text.first_prose = unless_it_starts_with(*text.prose, *text.call_start);
  for (const std::string_view tag : {tags::kThink, tags::kPython}) {
    text.first_prose = unless_it_starts_with(*text.first_prose, *phrase({string(tag)}));
  }
  return text;
}

}  // namespace

const ReplyText& reply_text() {
  static const ReplyText text = make_reply_text();
  return text;
}

std::shared_ptr<const grammar::TokenIndex> index_tokens(const Tokenizer& tokenizer) {
  using namespace tags;
  const ReplyText& text = reply_text();
  return std::make_shared<grammar::TokenIndex>(
      tokenizer, std::vector{kThink, kThinkEnd, kCall, kCallEnd, kPython},
      std::vector{grammar::json_string_rest(), grammar::json_key_rest(), text.reasoning, text.prose,
                  text.first_prose, text.parameter_key, text.parameter_text, text.parameter_line});
}

}  // namespace ternd::constraints
