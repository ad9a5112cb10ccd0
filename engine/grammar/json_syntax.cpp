#include "engine/grammar/json_syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <utility>

namespace ternd::grammar {
namespace {

constexpr int kMaxIndent = 40;

// Adds states for the digits of \uXXXX, and returns the first. A surrogate comes only in a pair.
Automaton::State add_unicode_escape(Automaton& automaton) {
  const auto before = [&](std::string_view bytes, Automaton::State after) {
    const Automaton::State state = automaton.add_state();
    automaton.add_bytes(state, bytes, after);
    return state;
  };
  constexpr std::string_view kHex = "0123456789ABCDEFabcdef";
  const Automaton::State two = before(kHex, before(kHex, 0));
  const Automaton::State low = before("\\", before("u", before("Dd", before("CDEFcdef", two))));
  const Automaton::State after_d = before("01234567", two);
  automaton.add_bytes(after_d, "89ABab", before(kHex, before(kHex, low)));
  const Automaton::State first = before("0123456789ABCEFabcef", before(kHex, two));
  automaton.add_bytes(first, "Dd", after_d);
  return first;
}

AutomatonPtr make_string_rest(bool has_every_escape) {
  auto automaton = std::make_shared<Automaton>();
  const Automaton::State closed = automaton->add_state();
  const Automaton::State escape = automaton->add_state();
  automaton->accept(closed);
  for (int byte = ' '; byte < 0x80; ++byte) {
    const Automaton::State to = byte == '"' ? closed : byte == '\\' ? escape : 0;
    automaton->add_range(0, byte, byte, to, to == closed ? 0 : 1);
  }
  MultiByteCharacters(*automaton, 0).add_from(0, 1);
  automaton->add_bytes(escape, "\"\\bfnrt", 0);
  if (has_every_escape) {
    automaton->add_bytes(escape, "/", 0);
    automaton->add_bytes(escape, "u", add_unicode_escape(*automaton));
  }
  return automaton;
}

// Accepts nothing, one space, or a line break and an indent.
AutomatonPtr make_json_space() {
  std::vector<std::string> texts = {" "};
  for (int indent = 0; indent <= kMaxIndent; ++indent) {
    texts.push_back("\n" + std::string(indent, ' '));
    texts.push_back("\n" + std::string(indent / 4, '\t'));
  }
  texts.emplace_back();
  return one_of_texts(texts);
}

}  // namespace

const AutomatonPtr& json_string_rest() {
  static const AutomatonPtr automaton = make_string_rest(true);
  return automaton;
}

const AutomatonPtr& json_key_rest() {
  static const AutomatonPtr automaton = make_string_rest(false);
  return automaton;
}

std::string spell_json(const boost::json::value& value) {
  if (const double* number = value.if_double()) {
    if (std::isinf(*number)) return *number < 0 ? "-1e999" : "1e999";  // as a literal overflows
    return fmt::format("{}", *number);
  }
  if (!value.is_structured()) return boost::json::serialize(value);
  std::string items;
  if (value.is_array()) {
    for (const boost::json::value& item : value.get_array()) items += "," + spell_json(item);
    return "[" + items.erase(0, 1) + "]";
  }
  for (const auto& [key, item] : value.get_object()) {
    items += ",\"" + json_key_text(key) + ":" + spell_json(item);
  }
  return "{" + items.erase(0, 1) + "}";
}

std::string json_key_text(std::string_view key) {
  return spell_json(boost::json::string(key)).substr(1);
}

// The nodes are built from the last member back, so that their number is linear in the members.
NodeId add_members(Grammar& grammar, std::span<const Member> members, NodeId extra, int max_extras,
                   const Punctuation& punctuation) {
  const NodeId between = punctuation.between;
  const NodeId closing = punctuation.closing;
  const NodeId more_extras =
      grammar.repeat(grammar.sequence({between, extra}), {0, max_extras - 1});
  NodeId rest = grammar.sequence({extra, more_extras, closing});  // begins with a member
  bool may_close = true;
  const auto rest_after = [&](NodeId mark) {
    const NodeId more = grammar.sequence({mark, rest});
    return may_close ? grammar.any_of({more, closing}) : more;
  };
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    const NodeId with = grammar.sequence({member->node, rest_after(between)});
    rest = member->is_required ? with : grammar.any_of({with, rest});
    may_close = may_close && !member->is_required;
  }
  return rest_after(punctuation.before_first);
}

JsonSyntax::JsonSyntax(Grammar& grammar, const TaggedSyntax* tagged)
    : grammar_(grammar), tagged_(tagged) {
  static const AutomatonPtr space = make_json_space();
  space_ = grammar.lexeme({.automaton = space});
  quote_ = tagged ? grammar.tag(tagged->quote) : grammar.text("\"");
  key_quote_ = tagged ? grammar.sequence({}) : quote_;
  colon_ = grammar.one_of({":", ": "});
  comma_ = grammar.sequence({grammar.text(","), space_});
  of_objects_ = {.before_first = grammar.sequence({space_, key_quote_}),
                 .between = grammar.sequence({comma_, key_quote_}),
                 .closing = grammar.sequence({space_, grammar.text("}")})};
}

std::optional<std::string> JsonSyntax::spell(const boost::json::value& value) const {
  return tagged_ ? tagged_->spell(value) : spell_json(value);
}

NodeId JsonSyntax::one_of(const std::vector<std::string>& spellings) {
  if (!tagged_ || spellings.empty()) return grammar_.one_of(spellings);
  return grammar_.lexeme({.automaton = one_of_texts(spellings), .takes_tags = true});
}

NodeId JsonSyntax::string(Bounds length) {
  if (tagged_) return grammar_.sequence({quote_, tagged_->add_string_rest(length, grammar_)});
  return grammar_.sequence(
      {quote_, grammar_.lexeme({.automaton = json_string_rest(), .length = length})});
}

NodeId JsonSyntax::quoted(NodeId content) { return grammar_.sequence({quote_, content, quote_}); }

NodeId JsonSyntax::array(std::span<const NodeId> first_items, NodeId later_items, Bounds count) {
  if (first_items.empty()) first_items = {&later_items, 1};
  const auto listed = static_cast<int>(first_items.size());
  const NodeId closing = grammar_.sequence({space_, grammar_.text("]")});
  const Bounds later{std::max(count.min - listed, 0), count.max - listed};
  NodeId rest = grammar_.sequence(
      {grammar_.repeat(grammar_.sequence({comma_, later_items}), later), closing});
  for (int i = listed - 1; i >= 0; --i) {
    rest = grammar_.sequence({i == 0 ? space_ : comma_, first_items[i], rest});
    if (count.hold(i)) rest = grammar_.any_of({rest, closing});
  }
  return grammar_.sequence({grammar_.text("["), rest});
}

NodeId JsonSyntax::distinct_array(std::vector<NodeId> items, Bounds count) {
  const NodeId closing = grammar_.sequence({space_, grammar_.text("]")});
  const NodeId some = grammar_.sequence(
      {space_, grammar_.distinct(std::move(items), comma_, {std::max(count.min, 1), count.max}),
       closing});
  return grammar_.sequence(
      {grammar_.text("["), count.hold(0) ? grammar_.any_of({some, closing}) : some});
}

NodeId JsonSyntax::member(std::string_view key, NodeId value) {
  if (!tagged_) return grammar_.sequence({grammar_.text(json_key_text(key)), colon_, value});
  const std::optional<std::string> text = tagged_->spell_key(key);
  return text ? grammar_.sequence({grammar_.tag(*text), colon_, value}) : grammar_.never();
}

NodeId JsonSyntax::other_member(std::span<const std::string_view> except_keys, NodeId value) {
  std::vector<std::string> taken;
  for (const std::string_view key : except_keys) {
    taken.push_back(tagged_ ? fmt::format("{}:", key) : json_key_text(key));
  }
  const NodeId key = grammar_.lexeme({.automaton = tagged_ ? tagged_->bare_key : json_key_rest(),
                                      .except = taken.empty() ? nullptr : one_of_texts(taken)});
  return grammar_.sequence({key, tagged_ ? space_ : colon_, value});
}

NodeId JsonSyntax::member_with(NodeId key, NodeId value) {
  return grammar_.sequence({key, key_quote_, colon_, value});
}

NodeId JsonSyntax::object(std::span<const Member> members, NodeId extra, int max_extras) {
  return grammar_.sequence(
      {grammar_.text("{"), add_members(grammar_, members, extra, max_extras, of_objects_)});
}

}  // namespace ternd::grammar
