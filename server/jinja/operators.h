#pragma once

#include "server/jinja/value.h"

namespace ternd::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

// As in Python, except that an integer past 64 bits is an Error. A string or list that only `left`
// holds is extended in place.
Value apply(Operator op, Value left, const Value& right);

Value negate(const Value& number);

// Drops the fraction. Throws an Error if the rest does not fit.
int64_t truncate_to_integer(double number);

}  // namespace ternd::jinja
