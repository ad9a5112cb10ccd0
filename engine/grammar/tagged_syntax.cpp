#include "engine/grammar/tagged_syntax.h"

#include <memory>

#include "engine/grammar/json_syntax.h"

namespace ternd::grammar {
namespace {

// A reader would take these for the end of a bare key, or trim them off it.
constexpr std::string_view kNotInBareKeys = " \t\r\n\"',:<[]`{}";

// A space may stand only between two other characters.
AutomatonPtr make_bare_key() {
  auto automaton = std::make_shared<Automaton>();
  const Automaton::State in_word = automaton->add_state();
  const Automaton::State closed = automaton->add_state();
  automaton->accept(closed);
  MultiByteCharacters others(*automaton, in_word);
  for (const Automaton::State from : {0, in_word}) {
    for (char byte = '!'; byte <= '~'; ++byte) {
      if (kNotInBareKeys.find(byte) != std::string_view::npos) continue;
      automaton->add_range(from, byte, byte, in_word);
    }
    others.add_from(from, 0);
  }
  automaton->add_bytes(in_word, " ", 0);
  automaton->add_bytes(in_word, ":", closed);
  return automaton;
}

}  // namespace

TaggedSyntax::TaggedSyntax(std::string_view tag)
    : quote(tag),
      string_rest(text_until({quote}, {}, TextUnit::kCharacter)),
      plain_string_rest(text_until({quote.substr(0, 1)}, {}, TextUnit::kCharacter)),
      bare_key(make_bare_key()) {}

TextForm TaggedSyntax::key_form() {
  TextForm form;
  for (const char byte : kNotInBareKeys) form.forbidden.emplace_back(1, byte);
  return form;
}

std::optional<std::string> TaggedSyntax::spell(const boost::json::value& value) const {
  if (const boost::json::string* text = value.if_string()) {
    if (text->find(quote) != boost::json::string::npos) return std::nullopt;
    return quote + std::string(*text) + quote;
  }
  if (!value.is_structured()) return spell_json(value);
  std::string items;
  if (value.is_array()) {
    for (const boost::json::value& item : value.get_array()) {
      const std::optional<std::string> text = spell(item);
      if (!text) return std::nullopt;
      items += "," + *text;
    }
    return "[" + items.erase(0, 1) + "]";
  }
  for (const auto& member : value.get_object()) {
    const std::optional<std::string> key = spell_key(member.key());
    const std::optional<std::string> text = spell(member.value());
    if (!key || !text) return std::nullopt;
    items += "," + *key + ":" + *text;
  }
  return "{" + items.erase(0, 1) + "}";
}

std::optional<std::string> TaggedSyntax::spell_key(std::string_view key) const {
  if (bare_key->accepts_after(bare_key->next(0, key), ":")) return std::string(key);
  return spell(boost::json::string(key));
}

// Within a narrow range of lengths, a part of the quote could come too early to end the string, and
// be too long to be part of it.
NodeId TaggedSyntax::add_string_rest(Bounds length, Grammar& grammar) const {
  const bool is_narrow = length.min > 0 && length.max - length.min < std::ssize(quote);
  const NodeId text = grammar.lexeme({.automaton = is_narrow ? plain_string_rest : string_rest,
                                      .length = length,
                                      .takes_tags = true});
  return is_narrow ? grammar.sequence({text, grammar.tag(quote.substr(1))}) : text;
}

}  // namespace ternd::grammar
