#pragma once

#include <optional>

#include "engine/grammar/grammar.h"

namespace ternd::grammar {

struct NumberLimit {
  long double value = 0;  // holds any double and any 64-bit integer
  bool exclusive = false;
};

struct NumberRange {
  std::optional<NumberLimit> low;
  std::optional<NumberLimit> high;

  void raise_low(NumberLimit limit);
  void lower_high(NumberLimit limit);
  bool holds(long double value) const;
};

// Matches JSON numbers in the range, of a bounded length. Only an unlimited range has exponents.
NodeId add_numbers(Grammar& grammar, const NumberRange& range, bool only_integers);

// Whether add_multiples() takes this step: apart from its trailing zeros, it must be at most 4,096.
bool is_usable_step(int64_t step);

// Matches the integers in the range that are multiples of `step`.
NodeId add_multiples(Grammar& grammar, const NumberRange& range, int64_t step);

}  // namespace ternd::grammar
