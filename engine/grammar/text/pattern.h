#pragma once

#include <span>
#include <string_view>

#include "engine/grammar/grammar.h"
#include "engine/grammar/text/char_automaton.h"
#include "engine/grammar/text/regex_parser.h"
#include "engine/grammar/text/text_form.h"

namespace ternd::grammar {

// A regular set of texts. Its greatest length is counted while a reply is written, and so takes no
// states. The functions below throw an Error if the budget runs out.
class Pattern {
 public:
  // Also throws an Error for a source that cannot be read.
  static Pattern of_regex(std::string_view source, RegexUse use, WorkBudget& budget);
  static Pattern of_texts(std::span<const std::string_view> texts, WorkBudget& budget);

  bool is_empty() const { return is_empty_; }
  bool matches(std::string_view text) const;

  Pattern with_length(Bounds length, WorkBudget& budget) const;
  Pattern and_also(const Pattern& other, WorkBudget& budget) const;
  Pattern but_not(const Pattern& other, WorkBudget& budget) const;

  Lexeme lexeme(const TextForm& form, WorkBudget& budget) const;

 private:
  Pattern(CharAutomaton texts, int32_t max_length);

  CharAutomaton texts_;
  int32_t max_length_;
  bool is_empty_;
};

}  // namespace ternd::grammar
