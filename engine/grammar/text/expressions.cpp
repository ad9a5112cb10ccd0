#include "engine/grammar/text/expressions.h"

#include "engine/base/utf8.h"

namespace ternd::grammar {
namespace {

constexpr size_t kCostOfExpr = 256;

}  // namespace

ExprId Expressions::add(Expr expr) {
  std::u32string key = {static_cast<char32_t>(expr.kind), static_cast<char32_t>(expr.repeats.min),
                        static_cast<char32_t>(expr.repeats.max)};
  key.append(expr.children.begin(), expr.children.end());
  for (const CharRange& range : expr.chars.ranges()) key += {range.first, range.last};
  budget_.spend(16 * key.size());
  const auto [entry, is_new] = ids_.try_emplace(std::move(key), size());
  if (is_new) {
    parts_.push_back(std::move(expr));
    budget_.spend(kCostOfExpr);
  }
  return entry->second;
}

ExprId Expressions::text(std::string_view text) {
  std::vector<ExprId> parts;
  for (Character next; !(next = first_character(text)).bytes.empty();) {
    parts.push_back(chars(CharSet::of(next.code)));
    text.remove_prefix(next.bytes.size());
  }
  return sequence(std::move(parts));
}

ExprId Expressions::sequence(std::vector<ExprId> parts) {
  if (parts.size() == 1) return parts.front();
  return add({.kind = Expr::Kind::kSequence, .children = std::move(parts)});
}

ExprId Expressions::any_of(std::vector<ExprId> alternatives) {
  if (alternatives.size() == 1) return alternatives.front();
  return add({.kind = Expr::Kind::kAnyOf, .children = std::move(alternatives)});
}

ExprId Expressions::repeat(ExprId child, Bounds repeats) {
  if (repeats.max == 0) return sequence({});
  if (repeats.max == 1) return repeats.min == 1 ? child : any_of({child, sequence({})});
  return add({.kind = Expr::Kind::kRepeat, .children = {child}, .repeats = repeats});
}

ExprId Expressions::rule() {
  budget_.spend(kCostOfExpr);
  parts_.push_back({.kind = Expr::Kind::kAnyOf});
  return size() - 1;
}

// A ::= x A | A y | z is x* z y*, which can often be one automaton.
void Expressions::define(ExprId rule, ExprId body) {
  // Any other rule has at most one child, so this opens only a list that was written here.
  const bool is_list = parts_[body].kind == Expr::Kind::kAnyOf && parts_[body].children.size() > 1;
  std::vector<ExprId> before;
  std::vector<ExprId> after;
  std::vector<ExprId> between;
  for (const ExprId alternative : is_list ? parts_[body].children : std::vector{body}) {
    std::vector<ExprId> items = items_of(alternative);
    const bool may_go_on = !items.empty() && items.back() == repeat(rule, {0, 1});
    if (!items.empty() && items.front() == rule) {
      after.push_back(sequence({items.begin() + 1, items.end()}));
    } else if (may_go_on || (!items.empty() && items.back() == rule)) {
      items.pop_back();
      before.push_back(sequence(std::move(items)));
      if (may_go_on) between.push_back(before.back());
    } else {
      between.push_back(alternative);
    }
  }
  std::vector<ExprId> parts;
  if (!before.empty()) parts.push_back(repeat(any_of(std::move(before)), {}));
  parts.push_back(any_of(std::move(between)));
  if (!after.empty()) parts.push_back(repeat(any_of(std::move(after)), {}));
  parts_[rule].children = {sequence(std::move(parts))};
}

std::vector<ExprId> Expressions::items_of(ExprId id) const {
  const Expr& expr = parts_[id];
  budget_.spend(sizeof(ExprId) * expr.children.size());
  return expr.kind == Expr::Kind::kSequence ? expr.children : std::vector{id};
}

}  // namespace ternd::grammar
