#include "engine/grammar/text/rule_compiler.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "engine/grammar/text/determinizer.h"
#include "engine/grammar/text/expression_facts.h"
#include "engine/grammar/text/gbnf_parser.h"
#include "engine/grammar/text/lark_parser.h"
#include "engine/grammar/text/left_corners.h"
#include "engine/grammar/text/pattern.h"

namespace ternd::grammar {
namespace {

// Makes each part that is regular, and small enough, one lexeme: an automaton has no ambiguity, and
// its masks come from tables. The other parts become symbols for the left-corner transform.
class RuleCompiler {
 public:
  RuleCompiler(Expressions& pool, const TextForm& form, Grammar& grammar)
      : pool_(pool),
        budget_(pool.budget()),
        grammar_(grammar),
        speller_(form, budget_),
        facts_(pool),
        allowance_(kLeastAllowance + 4 * facts_.source_size()) {}

  NodeId compile(ExprId root) && {
    const NodeId node = or_empty(goal(root), facts_.may_be_empty(root));
    for (size_t symbol = 0; symbol < exprs_.size(); ++symbol) describe(symbol);
    add_goals(symbols_, grammar_, budget_);
    return node;
  }

 private:
  using enum Expr::Kind;
  using Corners = std::vector<Symbol::Corner>;

  static constexpr NodeId kNone = Symbol::kNone;
  static constexpr int64_t kLeastAllowance = 8000;
  static constexpr int64_t kSmallSize = 64;
  static constexpr size_t kBudgetForSize = 2000;

  int32_t symbol_of(ExprId id) {
    budget_.spend(kCostOfState);
    const auto [entry, is_new] = numbers_.try_emplace(id, static_cast<int32_t>(exprs_.size()));
    if (is_new) {
      exprs_.push_back(id);
      symbols_.emplace_back();
    }
    return entry->second;
  }

  // Matches what the expression does, but for the empty text.
  NodeId goal(ExprId id) {
    const int32_t symbol = symbol_of(id);
    if (symbols_[symbol].goal == kNone) symbols_[symbol].goal = grammar_.never();
    return symbols_[symbol].goal;
  }

  NodeId or_empty(NodeId node, bool may_be_empty) {
    return may_be_empty ? grammar_.optional(node) : node;
  }

  void describe(size_t symbol) {
    const ExprId id = exprs_[symbol];
    const Expr& expr = pool_[id];
    const size_t memory = grammar_.memory();
    const bool is_rule = expr.kind == kAnyOf && expr.children.size() == 1;
    if (const std::optional<NodeId> lexeme = is_rule ? std::nullopt : lexeme_of(id)) {
      symbols_[symbol].lexeme = *lexeme;
      return;
    }
    Corners corners = expr.kind == kSequence ? of_sequence(expr.children)
                      : expr.kind == kRepeat ? of_repeat(id)
                                             : of_alternatives(expr.children);
    symbols_[symbol].corners = std::move(corners);
    budget_.spend(grammar_.memory() - memory);
  }

  std::optional<NodeId> lexeme_of(ExprId id) {
    if (const std::optional<CharAutomaton> texts = nonempty_texts(id)) {
      if (!texts->shortest()) return grammar_.never();
      return grammar_.lexeme(
          {.automaton = speller_.spell(*texts, Counting::kNothing), .has_tables = true});
    }
    const Expr& expr = pool_[id];
    if (expr.kind != kRepeat) return std::nullopt;
    const std::optional<CharAutomaton> item = nonempty_texts(expr.children[0]);
    if (!item || !item->shortest()) return std::nullopt;
    const std::optional<CharAutomaton> items = any_number_of(*item);
    if (!items) return std::nullopt;
    return grammar_.lexeme({.automaton = speller_.spell(*items, Counting::kStartsFromFirstState),
                            .length = nonempty_repeats(expr),
                            .has_tables = true});
  }

  // Returns nothing if the automaton would be too large. A rule is written out in each automaton
  // that uses it, so the allowance bounds their sum.
  std::optional<CharAutomaton> nonempty_texts(ExprId id) {
    const int64_t size = facts_.size(id);
    const bool is_indivisible = pool_[id].children.empty();
    if (!is_indivisible && size > std::max(kSmallSize, allowance_ / 2)) return std::nullopt;
    allowance_ -= size;
    WorkBudget attempt(kBudgetForSize * static_cast<size_t>(size + kSmallSize), &budget_);
    CharAutomaton texts;
    try {
      texts = determinize(pool_, id, Matching::kWholeText, is_indivisible ? budget_ : attempt);
    } catch (const Error&) {
      budget_.spend(0);
      return std::nullopt;
    }
    return speller_.writable(intersection(texts, texts_of_length({.min = 1}, budget_), budget_));
  }

  // How often the item comes if none is empty, and the whole is not.
  Bounds nonempty_repeats(const Expr& expr) {
    const int32_t least = facts_.may_be_empty(expr.children[0]) ? 1 : expr.repeats.min;
    return {std::max(least, 1), expr.repeats.max};
  }

  Corners of_sequence(const std::vector<ExprId>& items) {
    const auto needed = std::find_if(items.begin(), items.end(),
                                     [&](ExprId item) { return !facts_.may_be_empty(item); });
    Corners corners;
    NodeId rest = kNone;
    bool may_end = true;  // whether all that follows the item may be empty
    for (auto item = items.end(); item != items.begin();) {
      --item;
      if (item <= needed && rest != kNone) corners.push_back({symbol_of(*item), rest});
      if (item <= needed && may_end) corners.push_back({symbol_of(*item), kNone});
      if (item == items.begin()) break;
      const bool is_optional = facts_.may_be_empty(*item);
      if (rest == kNone) {
        rest = goal(*item);
      } else {
        const NodeId with = grammar_.sequence({goal(*item), or_empty(rest, may_end)});
        rest = is_optional ? grammar_.any_of({with, rest}) : with;
      }
      may_end = may_end && is_optional;
    }
    return corners;
  }

  // Splits alternatives into the regular ones and the others.
  std::pair<std::vector<ExprId>, std::vector<ExprId>> split(const std::vector<ExprId>& all) {
    budget_.spend(kCostOfEdge * all.size());
    std::vector<ExprId> regular;
    std::vector<ExprId> others;
    for (const ExprId id : all) {
      (facts_.size(id) < ExpressionFacts::kIrregular ? regular : others).push_back(id);
    }
    return {std::move(regular), std::move(others)};
  }

  Corners of_alternatives(const std::vector<ExprId>& alternatives) {
    auto [regular, others] = split(alternatives);
    if (!regular.empty() && !others.empty()) regular = {pool_.any_of(regular)};
    Corners corners;
    for (const ExprId id : regular) corners.push_back({symbol_of(id), kNone});
    for (const ExprId id : share_first_items(others)) corners.push_back({symbol_of(id), kNone});
    return corners;
  }

  // a b | a c becomes a (b | c), so that b and c can share their first symbol in turn.
  std::vector<ExprId> share_first_items(const std::vector<ExprId>& alternatives) {
    std::vector<ExprId> shared;
    std::map<ExprId, std::vector<ExprId>> by_first;
    for (const ExprId id : alternatives) {
      (pool_[id].kind == kSequence ? by_first[pool_[id].children[0]] : shared).push_back(id);
    }
    for (auto& [first, group] : by_first) {
      if (group.size() > 1) {
        for (ExprId& id : group) {
          id = pool_.sequence({pool_[id].children.begin() + 1, pool_[id].children.end()});
        }
        group = {pool_.sequence({first, pool_.any_of(group)})};
      }
      shared.push_back(group.front());
    }
    return shared;
  }

  Corners of_repeat(ExprId id) {
    const Expr& expr = pool_[id];
    if (const std::optional<ExprId> runs = as_runs(expr)) return {{symbol_of(*runs), kNone}};
    const auto [least, most] = nonempty_repeats(expr);
    const Bounds more{std::max(least - 1, 1), most == Bounds::kNone ? most : most - 1};
    const ExprId item = expr.children[0];
    Corners corners = {{symbol_of(item), grammar_.repeat(goal(item), more)}};
    if (least == 1) corners.push_back({symbol_of(item), kNone});
    return corners;
  }

  // Where only r is regular, (r | x)* becomes r* (x r*)*. A run of characters between brackets is
  // then one lexeme, and not one for each character.
  std::optional<ExprId> as_runs(const Expr& expr) {
    if (expr.repeats.min > 1 || expr.repeats.max != Bounds::kNone) return std::nullopt;
    const Expr* item = &pool_[expr.children[0]];
    if (item->kind == kAnyOf && item->children.size() == 1) item = &pool_[item->children[0]];
    if (item->kind != kAnyOf) return std::nullopt;
    const auto [regular, others] = split(item->children);
    if (regular.empty() || others.empty()) return std::nullopt;
    const ExprId run = pool_.repeat(pool_.any_of(regular), {});
    return pool_.sequence({run, pool_.repeat(pool_.sequence({pool_.any_of(others), run}), {})});
  }

  Expressions& pool_;
  WorkBudget& budget_;
  Grammar& grammar_;
  TextSpeller speller_;
  ExpressionFacts facts_;
  int64_t allowance_;
  std::map<ExprId, int32_t> numbers_;
  std::vector<ExprId> exprs_;  // by symbol
  std::vector<Symbol> symbols_;
};

NodeId add_choices(const std::vector<std::string>& choices, const TextForm& form, Grammar& grammar,
                   WorkBudget& budget) {
  if (form == TextForm()) {
    for (const std::string& choice : choices) budget.spend(80 * (choice.size() + 1));
    return grammar.one_of(choices);
  }
  const std::vector<std::string_view> texts(choices.begin(), choices.end());
  return grammar.lexeme(Pattern::of_texts(texts, budget).lexeme(form, budget));
}

NodeId add_source(const TextGrammar& source, const TextForm& form, Grammar& grammar,
                  WorkBudget& budget) {
  using enum TextGrammar::Syntax;
  if (source.syntax == kChoice) return add_choices(source.choices, form, grammar, budget);
  if (source.syntax == kRegex) {
    return grammar.lexeme(
        Pattern::of_regex(source.definition, RegexUse::kWholeText, budget).lexeme(form, budget));
  }
  Expressions pool(budget);
  const ExprId root = (source.syntax == kGbnf ? parse_gbnf : parse_lark)(source.definition, pool);
  return RuleCompiler(pool, form, grammar).compile(root);
}

}  // namespace

NodeId add_text_grammar(const TextGrammar& source, const TextForm& form, Grammar& grammar,
                        WorkBudget& budget) {
  const NodeId root = add_source(source, form, grammar, budget);
  if (!grammar[root].is_viable()) fail("no text matches it");
  return root;
}

}  // namespace ternd::grammar
