#include "engine/grammar/text/pattern.h"

#include <algorithm>
#include <utility>

#include "engine/base/utf8.h"
#include "engine/grammar/text/determinizer.h"

namespace ternd::grammar {
namespace {

// In ^.{8,64}$ and in ^(?=.{1,253}$), the counts are those of the whole text. This moves them out
// of the expression, where each would take a state.
class LengthLifter {
 public:
  explicit LengthLifter(Expressions& pool) : pool_(pool) {}

  ExprId lift(ExprId root, bool is_whole_text) {
    std::vector<ExprId> items = pool_.items_of(root);
    size_t first = is(items, 0, kStart) ? 1 : 0;
    if (first == 0 && !is_whole_text) return root;
    for (; is(items, first, kAhead) || is(items, first, kNotAhead); ++first) {
      if (is(items, first, kNotAhead)) continue;
      std::vector<ExprId> ahead = pool_.items_of(pool_[items[first]].children[0]);
      drop_optional_ending(ahead);
      items[first] = pool_.add({.kind = kAhead, .children = {lift_run(ahead, 0, false)}});
    }
    return lift_run(items, first, is_whole_text);
  }

  Bounds length() const { return length_; }

 private:
  using enum Expr::Kind;

  static constexpr int32_t kLongRun = 100;

  bool is(const std::vector<ExprId>& items, size_t i, Expr::Kind kind) const {
    return i < items.size() && pool_[items[i]].kind == kind;
  }

  bool is_run(const std::vector<ExprId>& items, size_t i) const {
    return is(items, i, kRepeat) && is(pool_[items[i]].children, 0, kChars);
  }

  // zod's host names have (?=.{1,253}\.?$), whose exact automaton would have 30,000 states.
  void drop_optional_ending(std::vector<ExprId>& items) {
    if (items.size() != 3 || !is_run(items, 0) || !is(items, 1, kAnyOf) || !is(items, 2, kEnd)) {
      return;
    }
    const int32_t most = pool_[items[0]].repeats.max;
    const bool is_optional = pool_[items[1]].children.back() == pool_.sequence({});
    if (is_optional && most > kLongRun && most != Bounds::kNone) items.erase(items.begin() + 1);
  }

  ExprId lift_run(std::vector<ExprId>& items, size_t place, bool ends_text) {
    const bool is_last = place + 1 == items.size()
                             ? ends_text
                             : place + 2 == items.size() && is(items, place + 1, kEnd);
    if (is_last && is_run(items, place)) {
      const Expr& run = pool_[items[place]];
      length_ = {std::max(length_.min, run.repeats.min), std::min(length_.max, run.repeats.max)};
      items[place] = pool_.repeat(run.children[0], {});
    }
    return pool_.sequence(items);
  }

  Expressions& pool_;
  Bounds length_;
};

}  // namespace

Pattern::Pattern(CharAutomaton texts, int32_t max_length)
    : texts_(std::move(texts)), max_length_(max_length) {
  const std::optional<int32_t> shortest = texts_.shortest();
  is_empty_ = !shortest || *shortest > max_length;
}

Pattern Pattern::of_regex(std::string_view source, RegexUse use, WorkBudget& budget) {
  const bool is_search = use == RegexUse::kSearch;
  Expressions pool(budget);
  LengthLifter lifter(pool);
  const ExprId root = lifter.lift(parse_regex(source, use, pool), !is_search);
  const Matching matching = is_search ? Matching::kAnywhere : Matching::kWholeText;
  return Pattern(determinize(pool, root, matching, budget), Bounds::kNone)
      .with_length(lifter.length(), budget);
}

Pattern Pattern::of_texts(std::span<const std::string_view> texts, WorkBudget& budget) {
  Expressions pool(budget);
  std::vector<ExprId> alternatives;
  for (const std::string_view text : texts) alternatives.push_back(pool.text(text));
  return {determinize(pool, pool.any_of(alternatives), Matching::kWholeText, budget),
          Bounds::kNone};
}

bool Pattern::matches(std::string_view text) const {
  return texts_.accepts(text) && std::cmp_less_equal(utf8_length(text), max_length_);
}

// The least length goes into the states. A reading can then be completed exactly if the shortest
// way to the end fits.
Pattern Pattern::with_length(Bounds length, WorkBudget& budget) const {
  const int32_t most = std::min(length.max, max_length_);
  if (length.min > most) return {CharAutomaton(), 0};
  const int32_t least = texts_.shortest().value_or(length.min) < length.min ? length.min : 0;
  return {intersection(texts_, texts_of_length({.min = least}, budget), budget), most};
}

Pattern Pattern::and_also(const Pattern& other, WorkBudget& budget) const {
  return {intersection(texts_, other.texts_, budget), std::min(max_length_, other.max_length_)};
}

Pattern Pattern::but_not(const Pattern& other, WorkBudget& budget) const {
  const int32_t most = other.max_length_ < max_length_ ? other.max_length_ : Bounds::kNone;
  const CharAutomaton taken =
      intersection(other.texts_, texts_of_length({0, most}, budget), budget);
  return {intersection(texts_, complement(taken, budget), budget), max_length_};
}

Lexeme Pattern::lexeme(const TextForm& form, WorkBudget& budget) const {
  const TextSpeller speller(form, budget);
  const Pattern writable(speller.writable(texts_), max_length_);
  const bool counts = max_length_ != Bounds::kNone;
  return {.automaton =
              speller.spell(writable.texts_, counts ? Counting::kCharacters : Counting::kNothing),
          .length = {0, writable.is_empty() ? -1 : max_length_},
          .has_tables = true};
}

}  // namespace ternd::grammar
