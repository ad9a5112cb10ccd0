#pragma once

#include "server/jinja/scope.h"
#include "server/jinja/syntax.h"

namespace ternd::jinja {

// Computes expressions.
class Evaluator {
 public:
  Value evaluate(const Expression& expression, const Scope& scope);

  // The arguments of a call, filter or test.
  Arguments evaluate_arguments(const Expression& call, const Scope& scope);

  // Evaluates the operands of an arithmetic expression, and combines them, as two steps.
  Values evaluate_operands(const Expression& expression, const Scope& scope);
  static Value combine(const Expression& arithmetic, Values operands);

  // The line being evaluated. An exception leaves it where the failure was.
  int line() const { return line_; }
  void set_line(int line) { line_ = line; }

 private:
  Value dispatch(const Expression& expression, const Scope& scope);
  Value evaluate_strict(const Expression& expression, const Scope& scope);
  Value evaluate_access(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& expression, const Scope& scope);
  Value evaluate_logical(const Expression& expression, const Scope& scope);
  Value evaluate_comparison(const Expression& expression, const Scope& scope);
  Value evaluate_conditional(const Expression& expression, const Scope& scope);

  int line_ = 1;
};

}  // namespace ternd::jinja
