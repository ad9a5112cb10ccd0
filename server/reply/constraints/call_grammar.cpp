#include "server/reply/constraints/call_grammar.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>

#include "engine/grammar/json_syntax.h"
#include "server/reply/tags.h"

namespace ternd::constraints {
namespace {

using grammar::NodeId;

constexpr int kMaxCalls = 32;               // bounds a reply of only calls, so that it ends
constexpr grammar::Bounds kIdLength{9, 9};  // as in Mistral's templates
constexpr grammar::Bounds kIndexLength{1, 3};

NodeId add_slot(std::string_view slot, grammar::Grammar& grammar) {
  static const auto digits = grammar::run_of_bytes("0123456789");
  static const auto letters_and_digits =
      grammar::run_of_bytes("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
  return slot == kIndexSlot
             ? grammar.lexeme({.automaton = digits, .length = kIndexLength})
             : grammar.lexeme({.automaton = letters_and_digits, .length = kIdLength});
}

}  // namespace

NodeId add_markup(std::string_view markup, grammar::Grammar& grammar) {
  std::vector<NodeId> parts;
  while (!markup.empty()) {
    const size_t slot = std::min({markup.find(kIdSlot), markup.find(kIndexSlot), markup.size()});
    parts.push_back(slot == 0 ? add_slot(markup.substr(0, 1), grammar)
                              : grammar.tag(markup.substr(0, slot)));
    markup.remove_prefix(std::max<size_t>(slot, 1));
  }
  return grammar.sequence(std::move(parts));
}

CallGrammar::CallGrammar(const ReplyFormat& format, std::vector<Callable> tools,
                         bool allows_several, grammar::Grammar& grammar)
    : format_(format),
      text_(text_automata(format)),
      form_(format.calls ? *format.calls : *tagged_json_form()),
      tools_(std::move(tools)),
      most_calls_(allows_several ? kMaxCalls : 1),
      grammar_(grammar) {}

NodeId CallGrammar::only_calls() { return grammar_.any_of({own_calls(), python_call()}); }

NodeId CallGrammar::prose_and_calls() {
  // Calls that stand alone may have prose between them. A list is written whole, and prose follows
  // only if it has a closing.
  const CallSpelling& spelling = text_.marked_form->spelling;
  const bool is_list = !spelling.opening.empty() || !spelling.closing.empty();
  const NodeId start = grammar_.never();
  const NodeId calls = grammar_.sequence(
      {calls_after_marker(*text_.marked_form, is_list ? most_calls_ : 1),
       if_several(is_list && spelling.closing.empty() ? grammar_.never() : start)});
  const auto prose_then_call = [&](const grammar::AutomatonPtr& prose) {
    return grammar_.sequence(
        {grammar_.lexeme({.automaton = prose, .may_stop = true, .takes_tags = true}), calls});
  };
  grammar_.add_alternative(start, prose_then_call(text_.first_prose));
  grammar_.add_alternative(start, python_call());
  if (form_.marker == "[") grammar_.add_alternative(start, own_calls());

  const NodeId after_untagged = grammar_.never();
  const NodeId object = untagged_object(if_several(after_untagged), prose_then_call(text_.prose));
  grammar_.add_alternative(start, object);

  // The parser skips the marks of a list after such a call, and looks for the next.
  const auto mark = [&](std::string_view text) {
    return grammar_.lexeme({.automaton = grammar::phrase({std::string(text)}), .takes_tags = true});
  };
  for (const NodeId next : {prose_then_call(text_.later_prose), object,
                            grammar_.sequence({grammar_.any_of({mark(","), mark(";")}), object}),
                            grammar_.sequence({mark(tagged_json_form()->end.back()), start})}) {
    grammar_.add_alternative(after_untagged, next);
  }
  return start;
}

NodeId CallGrammar::calls_after_marker(const CallForm& form, int most_calls) {
  const CallSpelling& spelling = form.spelling;
  const size_t name_at = spelling.head.find(kNameSlot);
  const std::string before_name = spelling.head.substr(0, name_at);
  std::vector<NodeId> calls;
  for (const Callable& tool : tools_) {
    calls.push_back(
        grammar_.sequence({markup(form.with_name(spelling.head.substr(name_at), tool.name)),
                           tool.arguments, markup(form.with_name(spelling.tail, tool.name))}));
  }
  const NodeId named = grammar_.any_of(calls);
  const NodeId next = grammar_.sequence({markup(spelling.separator + before_name), named});
  return grammar_.sequence({markup((spelling.opening + before_name).substr(form.marker.size())),
                            named, grammar_.repeat(next, {0, most_calls - 1}),
                            markup(spelling.closing)});
}

NodeId CallGrammar::own_calls() {
  return grammar_.sequence({markup(form_.marker), calls_after_marker(form_, most_calls_)});
}

// The tag is markup only at the very start of a reply.
NodeId CallGrammar::python_call() {
  if (!form_.is_bare() || format_.thinking != Thinking::kNever) return grammar_.never();
  return grammar_.sequence({markup(tags::kPython), own_calls()});
}

// A JSON object is a call even without a tag, if its name is a tool's.
NodeId CallGrammar::untagged_object(NodeId after_call, NodeId other_text) {
  const bool says_parameters = std::ranges::count(form_.head, R"("parameters")") > 0;
  std::vector<std::string> names;
  std::vector<NodeId> calls;
  for (const Callable& tool : tools_) {
    names.push_back(grammar::json_key_text(tool.name));
    if (form_.spelling.parameters || text_.tagged) continue;  // its arguments are not JSON
    const std::string name_and_key =
        fmt::format(R"({}, "{}": )", names.back(), says_parameters ? "parameters" : "arguments");
    calls.push_back(grammar_.sequence({grammar_.text(name_and_key), tool.arguments}));
  }
  const NodeId other_name = grammar_.lexeme(
      {.automaton = grammar::json_string_rest(), .except = grammar::one_of_texts(names)});
  return grammar_.sequence(
      {grammar_.any_of({grammar_.lexeme({.automaton = text_.call_start}),
                        grammar_.lexeme({.automaton = text_.typed_start})}),
       grammar_.any_of({grammar_.sequence({grammar_.any_of(calls), grammar_.text("}"), after_call}),
                        grammar_.sequence({other_name, other_text})})});
}

NodeId CallGrammar::if_several(NodeId more) {
  return grammar_.optional(most_calls_ > 1 ? more : grammar_.never());
}

}  // namespace ternd::constraints
