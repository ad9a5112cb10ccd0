#include "server/jinja/operators.h"

#include <cmath>

#include "engine/base/error.h"
#include "server/jinja/formatting.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

[[noreturn]] void overflow() { fail("the integer does not fit in 64 bits"); }

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_product(result, base);
    if (exponent > 1) base = checked_product(base, base);
  }
  return result;
}

// Division rounds down, so a remainder has the sign of the divisor.
int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case Operator::kAdd:
      if (__builtin_add_overflow(a, b, &result)) overflow();
      return result;
    case Operator::kSubtract:
      if (__builtin_sub_overflow(a, b, &result)) overflow();
      return result;
    case Operator::kMultiply: return checked_product(a, b);
    case Operator::kPower: return integer_power(a, b);
    default: break;
  }
  if (b == -1) return op == Operator::kModulo ? 0 : checked_product(a, b);
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::kModulo ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
}

double real_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::kAdd: return a + b;
    case Operator::kSubtract: return a - b;
    case Operator::kMultiply: return a * b;
    case Operator::kDivide: return a / b;
    case Operator::kFloorDivide: return std::round((a - real_modulo(a, b)) / b);
    case Operator::kModulo: return real_modulo(a, b);
    default: break;
  }
  const double power = std::pow(a, b);
  if (!std::isfinite(power)) fail("the power is not a finite number");
  return power;
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  if (!a.is_number()) a.fail_expecting("a number");
  const bool divides =
      op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (b.real() == 0 && divides) fail("division by zero");
  const bool gives_fraction = op == Operator::kDivide || (op == Operator::kPower && b.real() < 0);
  if (a.is_integer() && b.is_integer() && !gives_fraction) {
    return integer_arithmetic(op, a.integer(), b.integer());
  }
  return real_arithmetic(op, a.real(), b.real());
}

Value add_strings(Value left, const Value& right) {
  if (!right.is_string()) right.fail_expecting("a string");
  // Markup escapes what is added to it, even where nothing else is escaped.
  if (right.is_markup()) left = to_markup(left);
  left.unshared_text().append((left.is_markup() ? to_markup(right) : right).text());
  return left;
}

Value add(Value left, const Value& right) {
  if (left.is_string()) return add_strings(std::move(left), right);
  if (!left.is_list_or_tuple()) return arithmetic(Operator::kAdd, left, right);
  if (right.kind() != left.kind()) right.fail_expecting(fmt::format("a {}", left.type_name()));
  Values& items = left.unshared_items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return left;
}

Value multiply(const Value& left, const Value& right) {
  const auto repeats = [](const Value& v) { return v.is_string() || v.is_list_or_tuple(); };
  if (!repeats(left)) {
    return repeats(right) ? multiply(right, left) : arithmetic(Operator::kMultiply, left, right);
  }
  const int64_t times = right.integer();
  if (left.is_string()) return repeat(left.text(), times);
  Values items;
  for (int64_t i = 0; i < times && !left.items().empty(); ++i) {
    items.insert(items.end(), left.items().begin(), left.items().end());
  }
  return {std::move(items), left.kind()};
}

}  // namespace

Value apply(Operator op, Value left, const Value& right) {
  switch (op) {
    case Operator::kAdd: return add(std::move(left), right);
    case Operator::kMultiply: return multiply(left, right);
    case Operator::kModulo:
      if (left.is_string()) return format_percent(left.text(), right);
      return arithmetic(op, left, right);
    case Operator::kConcatenate:
      left = left.is_markup() ? Value(left.text()) : to_string(left);
      append_str(left.unshared_text(), right);
      return left;
    case Operator::kEqual: return equal(left, right);
    case Operator::kNotEqual: return !equal(left, right);
    case Operator::kLess: return std::is_lt(compare(left, right));
    case Operator::kLessOrEqual: return std::is_lteq(compare(left, right));
    case Operator::kGreater: return std::is_gt(compare(left, right));
    case Operator::kGreaterOrEqual: return std::is_gteq(compare(left, right));
    case Operator::kIn: return contains(right, left);
    case Operator::kNotIn: return !contains(right, left);
    default: return arithmetic(op, left, right);
  }
}

Value negate(const Value& number) {
  if (number.is_integer()) return checked_product(number.integer(), -1);
  return -number.real();
}

int64_t truncate_to_integer(double number) {
  if (!(number >= -0x1p63 && number < 0x1p63)) overflow();
  return static_cast<int64_t>(number);
}

}  // namespace ternd::jinja
