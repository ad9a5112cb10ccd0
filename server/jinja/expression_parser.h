#pragma once

#include <string_view>

#include "server/jinja/cursor.h"
#include "server/jinja/syntax.h"

namespace ternd::jinja {

// Jinja's grammar, which is not quite Python's: `~` binds between `+` and `*`, `**` groups from
// the left, and a sign binds tighter than either `**` or a filter.
class ExpressionParser {
 public:
  explicit ExpressionParser(Cursor& cursor) : cursor_(cursor) {}

  Expression parse_expression();

  // These take `a, b` as a tuple. The second leaves an `if` to the statement around it.
  Expression parse_tuple() { return parse_sequence(&ExpressionParser::parse_expression); }
  Expression parse_unconditional_tuple() { return parse_sequence(&ExpressionParser::parse_or); }
  Expression parse_target() { return parse_sequence(&ExpressionParser::parse_single_target); }

  // One filter, after its `|`.
  Expression parse_filter(Expression subject);

  Expression make_variable(std::string_view name) const;

 private:
  using Kind = Expression::Kind;
  using Rule = Expression (ExpressionParser::*)();

  Expression parse_sequence(Rule item);
  Expression parse_single_target();
  Expression parse_logical(Kind kind, std::string_view word, Rule operand);
  Expression parse_or() { return parse_logical(Kind::kOr, "or", &ExpressionParser::parse_and); }
  Expression parse_and() { return parse_logical(Kind::kAnd, "and", &ExpressionParser::parse_not); }
  Expression parse_not();
  Expression parse_binary(int level);
  Expression parse_filtered();
  Expression parse_signed();
  Expression parse_postfix(Expression subject);
  Expression parse_subscript(Expression subject);
  Expression parse_test(Expression subject);
  Expression parse_primary();
  Expression parse_name();
  Expression parse_number();
  Expression parse_collection(Kind kind, std::string_view closing);
  void parse_arguments(Expression& call);
  Expression parse_argument();

  // After an item of a bracketed list, which may end with a comma.
  bool accept_closing(std::string_view closing, bool after_item);

  Expression make_node(Kind kind, Value value = {}) const;
  Expression wrap(Kind kind, Expression operand, Value value = {}) const;

  Cursor& cursor_;
};

}  // namespace ternd::jinja
