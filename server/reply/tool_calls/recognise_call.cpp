#include "server/reply/tool_calls/recognise_call.h"

#include <initializer_list>

#include "server/reply/tags.h"

namespace ternd {
namespace {

using Form = CallOpening::Form;

// Takes all of the words or none. A constraint applies only to a call that is spelt in full, so a
// reply with some of the words must not count as a call.
bool take_words(Lookahead& in, std::initializer_list<std::string_view> words) {
  const size_t start = in.taken();
  for (const std::string_view word : words) {
    if (in.take_word(word)) continue;
    in.go_back_to(start);
    return false;
  }
  return true;
}

bool take_key(Lookahead& in, std::string_view quoted) { return take_words(in, {quoted, ":"}); }

bool take_arguments_key(Lookahead& in) {
  return take_key(in, R"("arguments")") || take_key(in, R"("parameters")");
}

// Leaves `in` before the brace.
bool reach_object(Lookahead& in) {
  if (!in.take_word("{")) return false;
  in.go_back_to(in.taken() - 1);
  return true;
}

// Looks at what follows <function=NAME>. Prose that only mentions the tag has no such body.
bool sees_function_body(Lookahead& in) {
  const size_t start = in.taken();
  const bool found = in.take_name(tags::kParameter, '>') || in.take_word(tags::kFunctionEnd) ||
                     in.take_word(tags::kCallEnd);
  in.go_back_to(start);
  return found;
}

// `in` is at a brace. If the name comes first, as it usually does, the arguments can stream.
CallOpening take_json_opening(Lookahead& in, const ToolCatalog& tools, bool is_tagged,
                              CallSyntax syntax) {
  const size_t start = in.taken();
  in.take("{");
  take_words(in, {R"("type")", ":", R"("function")", ","});
  if (take_key(in, R"("name")")) {
    const std::optional<std::string_view> name = in.take_name("\"", '"');
    if (!name || !tools.accepts_name(*name)) return {};
    if (!is_tagged && !tools.offers(*name)) {
      const bool is_call = syntax == CallSyntax::kBareJson &&
                           take_words(in, {",", R"("parameters")", ":"}) && reach_object(in);
      return is_call ? CallOpening{Form::kArguments, *name} : CallOpening{};
    }
    if (in.take_word(",") && take_arguments_key(in) && reach_object(in)) {
      return {Form::kArguments, *name};
    }
  } else if (!is_tagged && !take_arguments_key(in)) {
    return {};
  }
  in.go_back_to(start);
  return {Form::kObject};
}

}  // namespace

CallOpening recognise_call(Lookahead& in, const ToolCatalog& tools, CallSyntax syntax) {
  const bool is_tagged = in.take(tags::kCall);
  if (is_tagged) in.take_word("[");  // SmolLM2 writes a list of calls
  CallOpening opening;
  if (const std::optional<std::string_view> name = in.take_name(tags::kFunction, '>')) {
    if ((is_tagged ? tools.accepts_name(*name) : tools.offers(*name)) && sees_function_body(in)) {
      opening = {Form::kParameters, *name};
    }
  } else if (reach_object(in)) {
    opening = take_json_opening(in, tools, is_tagged, syntax);
  } else {
    return {.is_tagged = is_tagged};
  }
  if (is_tagged && opening.form == Form::kNone) opening.form = Form::kUnreadable;
  opening.is_tagged = is_tagged;
  return opening;
}

}  // namespace ternd
