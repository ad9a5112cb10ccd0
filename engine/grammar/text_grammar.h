#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ternd {

// What a whole text must match, as a request gives it.
struct TextGrammar {
  enum class Syntax { kRegex, kGbnf, kLark, kChoice };

  Syntax syntax = Syntax::kGbnf;
  std::string definition;            // for all but kChoice
  std::vector<std::string> choices;  // for kChoice

  // For a field that takes either GBNF or Lark.
  static TextGrammar of_rules(std::string rules) {
    const bool is_gbnf = rules.find("::=") != std::string::npos;
    return {is_gbnf ? Syntax::kGbnf : Syntax::kLark, std::move(rules), {}};
  }

  size_t bytes() const {
    size_t total = definition.size();
    for (const std::string& choice : choices) total += choice.size() + 1;
    return total;
  }
};

}  // namespace ternd
