#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "engine/base/utf8.h"
#include "engine/grammar/grammar_constraint.h"
#include "engine/grammar/text/pattern.h"
#include "engine/grammar/text/rule_compiler.h"
#include "kernels/check.h"
#include "tests/fuzz/target.h"
#include "tests/support/constraint_walk.h"
#include "tests/support/files.h"

namespace ternd::fuzz {
namespace {

// A fortieth of a request's, so that inputs which use it all up are still quick.
constexpr size_t kFuzzBudget = grammar::WorkBudget::kOfRequest / 40;

// Draws from each mask, which must lead to no dead end. Nothing if the text does not end soon.
std::optional<std::string> draw_text(grammar::Grammar rules, grammar::NodeId root, size_t seed) {
  static const auto index = std::make_shared<const grammar::TokenIndex>(
      test::jumbled_tokenizer(), std::vector<std::string_view>(),
      std::vector<grammar::AutomatonPtr>());
  const Tokenizer& tokenizer = index->tokenizer();
  const auto constraint = make_constraint(std::move(rules), root, index);
  const auto cursor = constraint->start();
  std::minstd_rand random(seed);
  std::string text;
  for (int step = 0; step < 8; ++step) {
    const std::vector<Token> allowed = test::tokens_in(cursor->allowed(), tokenizer);
    for (const DictatedToken& each : cursor->dictated()) TERND_CHECK(each.token < tokenizer.size());
    if (random() % 3 == 0 && cursor->advance(*tokenizer.eos())) return text;
    const Token token = allowed.at(random() % allowed.size());
    TERND_CHECK(cursor->advance(token));
    if (index->role(token) == grammar::TokenIndex::Role::kEnd) return text;
    text += tokenizer.piece(token);
  }
  return std::nullopt;
}

// As a schema's pattern with length limits, or as a whole text's regex.
void follow_regex(std::string_view source) {
  using grammar::RegexUse;
  grammar::WorkBudget budget(kFuzzBudget);
  const RegexUse use = source.size() % 2 == 0 ? RegexUse::kSearch : RegexUse::kWholeText;
  grammar::Pattern pattern = grammar::Pattern::of_regex(source, use, budget);
  if (source.size() % 3 == 0) pattern = pattern.with_length({2, 9}, budget);
  if (pattern.is_empty()) return;
  grammar::Grammar rules;
  const grammar::NodeId root = rules.lexeme(pattern.lexeme({}, budget));
  const std::optional<std::string> text = draw_text(std::move(rules), root, source.size());
  TERND_CHECK(!text || pattern.matches(*text));
}

template <TextGrammar::Syntax kSyntax>
void follow_rules(std::string_view source) {
  const grammar::TextForm forms[] = {{}, grammar::TextForm::json(), {.forbidden = {"ab"}}};
  grammar::WorkBudget budget(kFuzzBudget);
  grammar::Grammar rules;
  const grammar::NodeId root =
      add_text_grammar({kSyntax, std::string(source)}, forms[source.size() % 3], rules, budget);
  const std::optional<std::string> text = draw_text(std::move(rules), root, source.size());
  TERND_CHECK(!text || is_valid_utf8(*text));
}

// In these files, a grammar is one line, with a tab for each of its line breaks.
std::vector<std::string> grammar_seeds(std::string_view file) {
  std::vector<std::string> seeds = seed_lines(file);
  for (std::string& seed : seeds) std::ranges::replace(seed, '\t', '\n');
  return seeds;
}

std::vector<std::string> lark_seeds() {
  std::vector<std::string> seeds = grammar_seeds("lark.txt");
  seeds.push_back(test::read_file(test::fixture_path("fuzz") / "patch.lark"));
  return seeds;
}

}  // namespace

Target regex_target() {
  return {"regex", follow_regex, [] { return seed_lines("regexes.txt"); }};
}

Target gbnf_target() {
  return {"gbnf", follow_rules<TextGrammar::Syntax::kGbnf>,
          [] { return grammar_seeds("gbnf.txt"); }};
}

Target lark_target() { return {"lark", follow_rules<TextGrammar::Syntax::kLark>, lark_seeds}; }

}  // namespace ternd::fuzz
