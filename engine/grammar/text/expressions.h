#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/grammar/grammar.h"
#include "engine/grammar/text/char_set.h"
#include "engine/grammar/text/work_budget.h"

namespace ternd::grammar {

using ExprId = int32_t;

struct Expr {
  // The last four read nothing: they are ^, $, (?=) and (?!).
  enum class Kind : uint8_t { kChars, kSequence, kAnyOf, kRepeat, kStart, kEnd, kAhead, kNotAhead };

  Kind kind;
  std::vector<ExprId> children;
  CharSet chars;
  Bounds repeats;
};

// The parts of a regular expression or of a grammar. Equal parts have one id. They may nest to any
// depth, so nothing may walk them by recursion. A reference to a part stays valid.
class Expressions {
 public:
  explicit Expressions(WorkBudget& budget) : budget_(budget) {}

  ExprId add(Expr expr);
  ExprId chars(CharSet set) { return add({.kind = Expr::Kind::kChars, .chars = std::move(set)}); }
  ExprId text(std::string_view text);  // valid UTF-8
  ExprId sequence(std::vector<ExprId> parts);
  ExprId any_of(std::vector<ExprId> alternatives);
  ExprId repeat(ExprId child, Bounds repeats);

  // A rule matches nothing until it is defined, so it can be used first. One that begins or ends
  // with itself is turned into repetitions.
  ExprId rule();
  void define(ExprId rule, ExprId body);

  const Expr& operator[](ExprId id) const { return parts_[id]; }
  ExprId size() const { return static_cast<ExprId>(parts_.size()); }
  WorkBudget& budget() const { return budget_; }

  // A sequence's parts, or else the expression alone.
  std::vector<ExprId> items_of(ExprId id) const;

 private:
  WorkBudget& budget_;
  std::deque<Expr> parts_;
  std::unordered_map<std::u32string, ExprId> ids_;  // by content
};

}  // namespace ternd::grammar
