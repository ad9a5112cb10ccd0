#include "server/jinja/builtins.h"
#include "server/jinja/operators.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

// Jinja's tests: what follows `is`.
namespace ternd::jinja {
namespace {

template <bool (*predicate)(const Value&)>
Value unary(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return predicate(self);
}

template <Operator op>
Value binary(const Value& self, const Arguments& arguments) {
  return apply(op, self, arguments.only("other"));
}

template <Value::Kind kind>
bool is_kind(const Value& value) {
  return value.kind() == kind;
}

template <bool expected>
bool is_constant(const Value& value) {
  return value.kind() == Value::Kind::kBool && value.is_true() == expected;
}

template <int64_t remainder>
bool has_parity(const Value& value) {
  return equal(apply(Operator::kModulo, value, int64_t{2}), remainder);
}

template <Builtin (*find)(std::string_view)>
bool names_builtin(const Value& value) {
  return value.is_string() && find(value.view()) != nullptr;
}

bool is_defined(const Value& value) { return !value.is_undefined(); }
bool is_number(const Value& value) { return value.is_number(); }
bool is_escaped(const Value& value) { return value.is_markup(); }
bool is_lower_case(const Value& value) { return is_all_lower(to_string(value).view()); }
bool is_upper_case(const Value& value) { return is_all_upper(to_string(value).view()); }

bool is_sequence(const Value& value) {
  return is_iterable(value) && value.kind() != Value::Kind::kView &&
         value.kind() != Value::Kind::kGenerator;
}

// Jinja's Undefined can be called, if only to raise its error.
bool is_callable(const Value& value) {
  return value.is_undefined() ||
         (value.kind() == Value::Kind::kObject && value.object()->is_callable());
}

Value is_divisible_by(const Value& self, const Arguments& arguments) {
  return !apply(Operator::kModulo, self, arguments.only("num")).is_true();
}

Value is_same_as(const Value& self, const Arguments& arguments) {
  const Value& other = arguments.only("other");
  if (self.kind() != other.kind() || self.is_undefined()) return false;
  return self.is_string() || !self.object() ? equal(self, other) : self.object() == other.object();
}

constexpr NamedBuiltin kTests[] = {
    {"boolean", unary<is_kind<Value::Kind::kBool>>},
    {"callable", unary<is_callable>},
    {"defined", unary<is_defined>},
    {"divisibleby", is_divisible_by},
    {"escaped", unary<is_escaped>},
    {"even", unary<has_parity<0>>},
    {"false", unary<is_constant<false>>},
    {"filter", unary<names_builtin<find_filter>>},
    {"float", unary<is_kind<Value::Kind::kFloat>>},
    {"in", binary<Operator::kIn>},
    {"integer", unary<is_kind<Value::Kind::kInt>>},
    {"iterable", unary<is_iterable>},
    {"lower", unary<is_lower_case>},
    {"mapping", unary<is_kind<Value::Kind::kDict>>},
    {"none", unary<is_kind<Value::Kind::kNone>>},
    {"number", unary<is_number>},
    {"odd", unary<has_parity<1>>},
    {"sameas", is_same_as},
    {"sequence", unary<is_sequence>},
    {"string", unary<is_kind<Value::Kind::kString>>},
    {"test", unary<names_builtin<find_test>>},
    {"true", unary<is_constant<true>>},
    {"undefined", unary<is_kind<Value::Kind::kUndefined>>},
    {"upper", unary<is_upper_case>},

    {"==", binary<Operator::kEqual>},
    {"eq", binary<Operator::kEqual>},
    {"equalto", binary<Operator::kEqual>},
    {"!=", binary<Operator::kNotEqual>},
    {"ne", binary<Operator::kNotEqual>},
    {"<", binary<Operator::kLess>},
    {"lt", binary<Operator::kLess>},
    {"lessthan", binary<Operator::kLess>},
    {"<=", binary<Operator::kLessOrEqual>},
    {"le", binary<Operator::kLessOrEqual>},
    {">", binary<Operator::kGreater>},
    {"gt", binary<Operator::kGreater>},
    {"greaterthan", binary<Operator::kGreater>},
    {">=", binary<Operator::kGreaterOrEqual>},
    {"ge", binary<Operator::kGreaterOrEqual>},
};

}  // namespace

BuiltinTable predicates() { return kTests; }

}  // namespace ternd::jinja
