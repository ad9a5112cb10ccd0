#include "server/jinja/expression_parser.h"

#include <algorithm>

#include "engine/base/digits.h"

namespace ternd::jinja {
namespace {

struct BinaryOperator {
  std::string_view word;
  Operator op;
  int level;  // a higher one binds tighter
};

constexpr int kComparisonLevel = 0;
constexpr int kPowerLevel = 4;
constexpr BinaryOperator kBinaryOperators[] = {
    {"==", Operator::kEqual, 0},      {"!=", Operator::kNotEqual, 0},
    {"<", Operator::kLess, 0},        {"<=", Operator::kLessOrEqual, 0},
    {">", Operator::kGreater, 0},     {">=", Operator::kGreaterOrEqual, 0},
    {"in", Operator::kIn, 0},         {"not", Operator::kNotIn, 0},
    {"+", Operator::kAdd, 1},         {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2}, {"*", Operator::kMultiply, 3},
    {"/", Operator::kDivide, 3},      {"//", Operator::kFloorDivide, 3},
    {"%", Operator::kModulo, 3},      {"**", Operator::kPower, 4},
};

std::optional<Operator> accept_operator(Cursor& cursor, int level) {
  for (const BinaryOperator& candidate : kBinaryOperators) {
    if (candidate.level != level || !cursor.accept(candidate.word)) continue;
    if (candidate.op == Operator::kNotIn) cursor.expect("in");
    return candidate.op;
  }
  return std::nullopt;
}

void add_operand(Expression& node, Expression operand) {
  node.height = std::max(node.height, operand.height + 1);
  if (node.height > kMaxNesting) fail_at(node.line, "the expression is nested too deeply");
  node.operands.push_back(std::move(operand));
}

// A test takes one argument without brackets, as in `n is divisibleby 3`.
bool at_bare_argument(const Cursor& cursor) {
  if (cursor.at(Lexeme::Kind::kName)) {
    return !cursor.at("and") && !cursor.at("or") && !cursor.at("if") && !cursor.at("else");
  }
  return cursor.at(Lexeme::Kind::kString) || cursor.at(Lexeme::Kind::kInteger) ||
         cursor.at(Lexeme::Kind::kFloat) || cursor.at("[") || cursor.at("{");
}

template <typename Number, typename... Base>
Number parse_digits(std::string_view digits, int line, Base... base) {
  if (const auto number = read_digits<Number>(digits, base...)) return *number;
  fail_at(line, "the number is malformed or too large");
}

}  // namespace

Expression ExpressionParser::make_node(Kind kind, Value value) const {
  return {.kind = kind, .line = cursor_.line(), .value = std::move(value)};
}

Expression ExpressionParser::make_variable(std::string_view name) const {
  return make_node(Kind::kVariable, Value::string(name));
}

Expression ExpressionParser::wrap(Kind kind, Expression operand, Value value) const {
  Expression node = make_node(kind, std::move(value));
  add_operand(node, std::move(operand));
  return node;
}

bool ExpressionParser::accept_closing(std::string_view closing, bool after_item) {
  if (after_item && !cursor_.at(closing)) cursor_.expect(",");
  return cursor_.accept(closing);
}

Expression ExpressionParser::parse_sequence(Rule item) {
  Expression first = (this->*item)();
  if (!cursor_.at(",")) return first;
  Expression tuple = wrap(Kind::kTuple, std::move(first));
  while (cursor_.accept(",") && !cursor_.at(")") && !cursor_.at(Lexeme::Kind::kEndTag) &&
         !cursor_.at(Lexeme::Kind::kEndOutput)) {
    add_operand(tuple, (this->*item)());
  }
  return tuple;
}

Expression ExpressionParser::parse_single_target() {
  const Cursor::Nesting nesting(cursor_);
  if (cursor_.accept("(")) {
    Expression inner = parse_target();
    cursor_.expect(")");
    return inner;
  }
  Expression variable = parse_name();
  if (variable.kind != Kind::kVariable) fail_at(variable.line, "a constant cannot be assigned");
  if (!cursor_.accept(".")) return variable;
  return wrap(Kind::kAttribute, std::move(variable), Value::string(cursor_.expect_name()));
}

Expression ExpressionParser::parse_expression() {
  const Cursor::Nesting nesting(cursor_);
  Expression result = parse_or();
  while (cursor_.accept("if")) {
    result = wrap(Kind::kConditional, std::move(result));
    add_operand(result, parse_or());
    if (cursor_.accept("else")) add_operand(result, parse_expression());
  }
  return result;
}

Expression ExpressionParser::parse_logical(Kind kind, std::string_view word, Rule operand) {
  Expression result = (this->*operand)();
  if (cursor_.at(word)) result = wrap(kind, std::move(result));
  while (cursor_.accept(word)) add_operand(result, (this->*operand)());
  return result;
}

Expression ExpressionParser::parse_not() {
  if (!cursor_.accept("not")) return parse_binary(kComparisonLevel);
  const Cursor::Nesting nesting(cursor_);
  return wrap(Kind::kNot, parse_not());
}

Expression ExpressionParser::parse_binary(int level) {
  if (level > kPowerLevel) return parse_filtered();
  Expression result = parse_binary(level + 1);
  std::optional<Operator> op = accept_operator(cursor_, level);
  if (op) {
    result =
        wrap(level == kComparisonLevel ? Kind::kComparison : Kind::kArithmetic, std::move(result));
  }
  for (; op; op = accept_operator(cursor_, level)) {
    result.operators.push_back(*op);
    add_operand(result, parse_binary(level + 1));
  }
  return result;
}

Expression ExpressionParser::parse_filtered() {
  Expression result = parse_signed();
  while (true) {
    if (cursor_.accept("|")) {
      result = parse_filter(std::move(result));
    } else if (cursor_.accept("is")) {
      result = parse_test(std::move(result));
    } else if (cursor_.at("(")) {
      result = parse_postfix(std::move(result));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::parse_signed() {
  if (!cursor_.at("-") && !cursor_.at("+")) return parse_postfix(parse_primary());
  const Cursor::Nesting nesting(cursor_);
  const Kind kind = cursor_.next().text == "-" ? Kind::kNegative : Kind::kPositive;
  return wrap(kind, parse_signed());
}

Expression ExpressionParser::parse_postfix(Expression subject) {
  while (true) {
    if (cursor_.accept("(")) {
      subject = wrap(Kind::kCall, std::move(subject));
      parse_arguments(subject);
    } else if (cursor_.accept("[")) {
      subject = parse_subscript(std::move(subject));
      cursor_.expect("]");
    } else if (!cursor_.accept(".")) {
      return subject;
    } else if (cursor_.at(Lexeme::Kind::kInteger)) {
      subject = wrap(Kind::kItem, std::move(subject));
      add_operand(subject, parse_number());
    } else {
      subject = wrap(Kind::kAttribute, std::move(subject), Value::string(cursor_.expect_name()));
    }
  }
}

Expression ExpressionParser::parse_subscript(Expression subject) {
  const auto omitted = [&] { return make_node(Kind::kConstant, Value::none()); };
  Expression node = wrap(Kind::kItem, std::move(subject));
  add_operand(node, cursor_.at(":") ? omitted() : parse_tuple());
  if (!cursor_.at(":")) return node;
  node.kind = Kind::kSlice;
  for (int part = 0; part < 2; ++part) {
    const bool present = cursor_.accept(":") && !cursor_.at(":") && !cursor_.at("]");
    add_operand(node, present ? parse_expression() : omitted());
  }
  return node;
}

Expression ExpressionParser::parse_filter(Expression subject) {
  Expression node = wrap(Kind::kFilter, std::move(subject), Value::string(cursor_.expect_name()));
  node.builtin = find_filter(node.value.view());
  if (cursor_.accept("(")) parse_arguments(node);
  return node;
}

Expression ExpressionParser::parse_test(Expression subject) {
  const bool negated = cursor_.accept("not");
  Expression node = wrap(Kind::kTest, std::move(subject), Value::string(cursor_.expect_name()));
  node.builtin = find_test(node.value.view());
  if (cursor_.accept("(")) {
    parse_arguments(node);
  } else if (at_bare_argument(cursor_)) {
    add_operand(node, parse_postfix(parse_primary()));
  }
  if (negated) return wrap(Kind::kNot, std::move(node));
  return node;
}

Expression ExpressionParser::parse_primary() {
  if (cursor_.at(Lexeme::Kind::kName)) return parse_name();
  if (cursor_.at(Lexeme::Kind::kInteger) || cursor_.at(Lexeme::Kind::kFloat)) return parse_number();
  if (cursor_.at(Lexeme::Kind::kString)) {
    Text text;
    while (cursor_.at(Lexeme::Kind::kString)) text.append(cursor_.next().text);
    return make_node(Kind::kConstant, std::move(text));
  }
  if (cursor_.accept("[")) return parse_collection(Kind::kList, "]");
  if (cursor_.accept("{")) return parse_collection(Kind::kDict, "}");
  if (!cursor_.accept("(")) cursor_.fail_expecting("an expression");
  Expression inner = cursor_.at(")") ? make_node(Kind::kTuple) : parse_tuple();
  cursor_.expect(")");
  return inner;
}

Expression ExpressionParser::parse_name() {
  const std::string_view name = cursor_.expect_name();
  if (name == "true" || name == "True") return make_node(Kind::kConstant, true);
  if (name == "false" || name == "False") return make_node(Kind::kConstant, false);
  if (name == "none" || name == "None") return make_node(Kind::kConstant, Value::none());
  return make_variable(name);
}

Expression ExpressionParser::parse_number() {
  const Lexeme& lexeme = cursor_.next();
  const std::string_view text = lexeme.text;
  if (lexeme.kind == Lexeme::Kind::kFloat) {
    return make_node(Kind::kConstant, parse_digits<double>(text, lexeme.line));
  }
  int base = 10;
  if (text.find_first_of("bB") == 1) base = 2;
  if (text.find_first_of("oO") == 1) base = 8;
  if (text.find_first_of("xX") == 1) base = 16;
  return make_node(Kind::kConstant,
                   parse_digits<int64_t>(text.substr(base == 10 ? 0 : 2), lexeme.line, base));
}

Expression ExpressionParser::parse_collection(Kind kind, std::string_view closing) {
  Expression node = make_node(kind);
  while (!accept_closing(closing, !node.operands.empty())) {
    add_operand(node, parse_expression());
    if (kind == Kind::kDict) {
      cursor_.expect(":");
      add_operand(node, parse_expression());
    }
  }
  return node;
}

void ExpressionParser::parse_arguments(Expression& call) {
  while (!accept_closing(")", call.operands.size() > 1)) add_operand(call, parse_argument());
}

Expression ExpressionParser::parse_argument() {
  if (cursor_.accept("*")) return wrap(Kind::kSpread, parse_expression());
  if (cursor_.accept("**")) return wrap(Kind::kSpreadKeywords, parse_expression());
  if (!cursor_.at("=", 1)) return parse_expression();
  Value name = Value::string(cursor_.expect_name());
  cursor_.expect("=");
  return wrap(Kind::kKeyword, parse_expression(), std::move(name));
}

}  // namespace ternd::jinja
