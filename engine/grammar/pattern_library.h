#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "engine/grammar/text/pattern.h"

namespace ternd::grammar {

// Makes and owns the patterns of a request's schemas, each one once. A method throws an Error for a
// pattern that cannot be read or is too large; the others can still be made.
class PatternLibrary {
 public:
  const Pattern* regex(std::string_view source);  // as the keyword `pattern` reads it
  const Pattern* one_of(std::span<const std::string_view> texts);

  // In these three, a null first argument stands for any text.
  const Pattern* with_length(const Pattern* pattern, Bounds length);
  const Pattern* both(const Pattern* first, const Pattern* second);
  const Pattern* but_not(const Pattern* first, const Pattern* second);

  const Lexeme& lexeme(const Pattern* pattern, const TextForm& form);

 private:
  enum class Operation { kRegex, kTexts, kLength, kBoth, kButNot };

  struct Outcome {
    std::optional<Pattern> pattern;
    std::string error;
  };

  using Key = std::tuple<Operation, const Pattern*, const Pattern*, std::string>;

  template <typename Make>
  const Pattern* made(Key key, const Make& make);
  const Pattern* or_any(const Pattern* pattern) { return pattern != nullptr ? pattern : regex(""); }

  WorkBudget budget_;
  std::map<Key, Outcome> outcomes_;
  std::map<std::pair<const Pattern*, TextForm>, Lexeme> lexemes_;
};

}  // namespace ternd::grammar
