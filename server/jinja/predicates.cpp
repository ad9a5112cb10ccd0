#include "server/jinja/builtins.h"
#include "server/jinja/operators.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

// Jinja's tests: what follows `is`.
namespace ternd::jinja {
namespace {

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
    {"boolean", no_arguments<is_kind<Value::Kind::kBool>>},
    {"callable", no_arguments<is_callable>},
    {"defined", no_arguments<is_defined>},
    {"divisibleby", is_divisible_by},
    {"escaped", no_arguments<is_escaped>},
    {"even", no_arguments<has_parity<0>>},
    {"false", no_arguments<is_constant<false>>},
    {"filter", no_arguments<names_builtin<find_filter>>},
    {"float", no_arguments<is_kind<Value::Kind::kFloat>>},
    {"in", binary<Operator::kIn>},
    {"integer", no_arguments<is_kind<Value::Kind::kInt>>},
    {"iterable", no_arguments<is_iterable>},
    {"lower", no_arguments<is_lower_case>},
    {"mapping", no_arguments<is_kind<Value::Kind::kDict>>},
    {"none", no_arguments<is_kind<Value::Kind::kNone>>},
    {"number", no_arguments<is_number>},
    {"odd", no_arguments<has_parity<1>>},
    {"sameas", is_same_as},
    {"sequence", no_arguments<is_sequence>},
    {"string", no_arguments<is_kind<Value::Kind::kString>>},
    {"test", no_arguments<names_builtin<find_test>>},
    {"true", no_arguments<is_constant<true>>},
    {"undefined", no_arguments<is_kind<Value::Kind::kUndefined>>},
    {"upper", no_arguments<is_upper_case>},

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
