#include "engine/grammar/text/expression_facts.h"

#include <algorithm>

namespace ternd::grammar {
namespace {

constexpr int32_t kMostCopies = 64;

// How many of its children must be able to be empty for an expression to be.
int64_t empty_children_needed(const Expr& expr) {
  if (expr.kind == Expr::Kind::kSequence) return std::ssize(expr.children);
  return expr.kind == Expr::Kind::kRepeat && expr.repeats.min == 0 ? 0 : 1;
}

// Visits each expression once `needed` of its children have been visited.
template <typename Needed, typename Visit>
void visit_upwards(const Expressions& pool, const Needed& needed, const Visit& visit) {
  std::vector<std::vector<ExprId>> parents(pool.size());
  std::vector<int64_t> missing;
  std::vector<ExprId> ready;
  for (ExprId id = 0; id < pool.size(); ++id) {
    for (const ExprId child : pool[id].children) parents[child].push_back(id);
    missing.push_back(needed(pool[id]));
    if (missing.back() == 0) ready.push_back(id);
  }
  while (!ready.empty()) {
    const ExprId id = ready.back();
    ready.pop_back();
    visit(id);
    for (const ExprId parent : parents[id]) {
      if (--missing[parent] == 0) ready.push_back(parent);
    }
  }
}

}  // namespace

ExpressionFacts::ExpressionFacts(const Expressions& pool) : pool_(pool), facts_(pool.size()) {
  visit_upwards(pool, empty_children_needed, [&](ExprId id) { facts_[id].may_be_empty = true; });
  visit_upwards(
      pool, [](const Expr& expr) { return std::ssize(expr.children); },
      [&](ExprId id) { facts_[id].size = size_from_children(pool[id]); });
  for (ExprId id = 0; id < pool.size(); ++id) {
    source_size_ += std::ssize(pool[id].children) + std::ssize(pool[id].chars.ranges());
  }
}

const ExpressionFacts::Facts& ExpressionFacts::facts(ExprId id) {
  while (std::ssize(facts_) <= id) {
    const Expr& expr = pool_[static_cast<ExprId>(facts_.size())];
    const auto empty = std::count_if(expr.children.begin(), expr.children.end(),
                                     [&](ExprId child) { return facts_[child].may_be_empty; });
    facts_.push_back({size_from_children(expr), empty >= empty_children_needed(expr)});
  }
  return facts_[id];
}

int64_t ExpressionFacts::size_from_children(const Expr& expr) const {
  int64_t size = std::ssize(expr.chars.ranges());
  for (const ExprId child : expr.children) size += facts_[child].size;
  if (expr.kind == Expr::Kind::kRepeat) {
    const auto [least, most] = expr.repeats;
    const int32_t copies = most == Bounds::kNone ? std::max(least, 1) : most;
    size = copies > kMostCopies ? kIrregular : size * copies;
  }
  return std::clamp<int64_t>(size, 1, kIrregular);
}

}  // namespace ternd::grammar
