#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "engine/grammar/automaton.h"
#include "engine/grammar/text/char_automaton.h"

namespace ternd::grammar {

// How a text is written where it stands in a reply.
struct TextForm {
  bool is_in_json = false;             // between quotes, with escapes only where JSON needs them
  std::vector<std::string> forbidden;  // markup that would end the text
  bool may_start_with_bracket = true;  // even after white space

  static TextForm json() { return {.is_in_json = true}; }

  auto operator<=>(const TextForm&) const = default;  // NOLINT(modernize-use-nullptr): no pointer
};

// What the length of a lexeme counts.
enum class Counting { kNothing, kCharacters, kStartsFromFirstState };

// Turns automata over characters into automata over the bytes of one form.
class TextSpeller {
 public:
  TextSpeller(const TextForm& form, WorkBudget& budget);

  // The texts among these that the form can hold.
  CharAutomaton writable(CharAutomaton texts) const;

  // `texts` must be writable, and have no dead end.
  AutomatonPtr spell(const CharAutomaton& texts, Counting counting) const;

 private:
  bool is_in_json_;
  WorkBudget& budget_;
  std::optional<CharAutomaton> allowed_;
};

}  // namespace ternd::grammar
