#include "server/jinja/evaluator.h"

#include "engine/base/error.h"
#include "server/jinja/access.h"
#include "server/jinja/sequences.h"

namespace ternd::jinja {
namespace {

void add_keyword(Arguments& arguments, const Value& name, Value value) {
  if (arguments.keywords.find(name.view())) fail("the argument '{}' is given twice", name.view());
  arguments.keywords.set(name, std::move(value));
}

Map make_dict(const Values& keys_and_values) {
  Map entries;
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    entries.set(keys_and_values[i], keys_and_values[i + 1]);
  }
  return entries;
}

}  // namespace

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  const DepthGuard guard;
  const int outer_line = std::exchange(line_, expression.line);
  Value value = dispatch(expression, scope);
  line_ = outer_line;
  return value;
}

Value Evaluator::dispatch(const Expression& expression, const Scope& scope) {
  switch (expression.kind) {
    case Expression::Kind::kConstant: return expression.value;
    case Expression::Kind::kVariable: return scope.get(expression.value);
    case Expression::Kind::kAttribute:
    case Expression::Kind::kItem: return evaluate_access(expression, scope);
    case Expression::Kind::kCall:
    case Expression::Kind::kFilter:
    case Expression::Kind::kTest: return evaluate_call(expression, scope);
    case Expression::Kind::kAnd:
    case Expression::Kind::kOr: return evaluate_logical(expression, scope);
    case Expression::Kind::kComparison: return evaluate_comparison(expression, scope);
    case Expression::Kind::kConditional: return evaluate_conditional(expression, scope);
    default: return evaluate_strict(expression, scope);
  }
}

Values Evaluator::evaluate_operands(const Expression& expression, const Scope& scope) {
  Values values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  return values;
}

Value Evaluator::combine(const Expression& arithmetic, Values operands) {
  Value result = std::move(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    result = apply(arithmetic.operators[i - 1], std::move(result), operands[i]);
  }
  return result;
}

// Evaluates the kinds of expression that need all of their operands.
Value Evaluator::evaluate_strict(const Expression& expression, const Scope& scope) {
  Values operands = evaluate_operands(expression, scope);
  switch (expression.kind) {
    case Expression::Kind::kList: return operands;
    case Expression::Kind::kTuple: return {std::move(operands), Value::Kind::kTuple};
    case Expression::Kind::kDict: return make_dict(operands);
    case Expression::Kind::kSlice: return slice(operands[0], operands[1], operands[2], operands[3]);
    case Expression::Kind::kNot: return !operands[0].is_true();
    case Expression::Kind::kNegative: return negate(operands[0]);
    case Expression::Kind::kPositive: return apply(Operator::kSubtract, operands[0], int64_t{0});
    default: return combine(expression, std::move(operands));
  }
}

Value Evaluator::evaluate_access(const Expression& expression, const Scope& scope) {
  const Value object = evaluate(expression.operands[0], scope);
  if (expression.kind == Expression::Kind::kAttribute)
    return get_attribute(object, expression.value);
  return get_item(object, evaluate(expression.operands[1], scope));
}

Arguments Evaluator::evaluate_arguments(const Expression& call, const Scope& scope) {
  Arguments arguments;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    if (argument.kind == Expression::Kind::kKeyword) {
      add_keyword(arguments, argument.value, evaluate(argument.operands[0], scope));
    } else if (argument.kind == Expression::Kind::kSpread) {
      for (Value& item : items_of(evaluate(argument.operands[0], scope))) {
        arguments.positional.push_back(std::move(item));
      }
    } else if (argument.kind == Expression::Kind::kSpreadKeywords) {
      const Value dict = evaluate(argument.operands[0], scope);
      for (const Map::Entry& entry : dict.entries()) add_keyword(arguments, entry.key, entry.value);
    } else {
      arguments.positional.push_back(evaluate(argument, scope));
    }
  }
  return arguments;
}

Value Evaluator::evaluate_call(const Expression& expression, const Scope& scope) {
  const Value subject = evaluate(expression.operands[0], scope);
  const Arguments arguments = evaluate_arguments(expression, scope);
  if (expression.kind == Expression::Kind::kCall) return call(subject, arguments);
  if (!expression.builtin) {
    fail("there is no {} '{}'", expression.kind == Expression::Kind::kFilter ? "filter" : "test",
         expression.value.view());
  }
  return expression.builtin(subject, arguments);
}

Value Evaluator::evaluate_logical(const Expression& expression, const Scope& scope) {
  Value value;
  for (const Expression& operand : expression.operands) {
    value = evaluate(operand, scope);
    if (value.is_true() == (expression.kind == Expression::Kind::kOr)) break;
  }
  return value;
}

Value Evaluator::evaluate_comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    Value right = evaluate(expression.operands[i + 1], scope);
    if (!apply(expression.operators[i], std::move(left), right).is_true()) return false;
    left = std::move(right);
  }
  return true;
}

Value Evaluator::evaluate_conditional(const Expression& expression, const Scope& scope) {
  const std::vector<Expression>& operands = expression.operands;
  if (evaluate(operands[1], scope).is_true()) return evaluate(operands[0], scope);
  return operands.size() > 2 ? evaluate(operands[2], scope) : Value();
}

}  // namespace ternd::jinja
