#include "engine/grammar/number_range.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <tuple>

namespace ternd::grammar {
namespace {

constexpr int kUsualDigits = 19;  // as many as the largest 64-bit integer has
constexpr int kMostDigits = 40;
constexpr int64_t kMaxDivisor = 4096;  // each remainder takes a state for each digit
// Decimals this short are distinct as doubles, so none is read back as an exclusive limit.
constexpr int kDistinctDigits = 15;

// A limit that is not negative, in decimal.
struct DecimalLimit {
  explicit DecimalLimit(NumberLimit limit) : exclusive(limit.exclusive) {
    const long double value = std::abs(limit.value);
    char buffer[400];
    const auto print = [&](auto number) {
      return std::to_chars(buffer, std::end(buffer), number, std::chars_format::fixed).ptr;
    };
    const std::string text(
        buffer, value == std::floor(value) ? print(value) : print(static_cast<double>(value)));
    whole = text.substr(0, text.find('.'));
    fraction = text.substr(std::min(whole.size() + 1, text.size()));
  }

  std::string whole;
  std::string fraction;  // with no trailing zero
  bool exclusive;
};

// The digits read so far. Each order is the sign of their difference from a limit's digits.
struct Digits {
  int whole = 0;
  int fraction = -1;  // -1 until the decimal point is read
  bool is_zero = false;
  int low_order = 0;
  int high_order = 0;

  auto key() const { return std::tie(whole, fraction, is_zero, low_order, high_order); }
  bool operator<(const Digits& other) const { return key() < other.key(); }
};

// Builds the automaton of unsigned decimals between two limits.
class Magnitudes {
 public:
  Magnitudes(NumberLimit low, std::optional<NumberLimit> high, int fraction_until)
      : low_(low), high_(high), fraction_until_(fraction_until) {
    const size_t needed = std::max(low_.whole.size() + 1, high_ ? high_->whole.size() : 0);
    whole_digits_ = std::clamp(static_cast<int>(needed), kUsualDigits, kMostDigits);
  }

  // Returns null if no number lies between the limits.
  AutomatonPtr build() && {
    if (!add_edges(0, Digits())) return nullptr;
    return std::make_shared<Automaton>(std::move(automaton_));
  }

 private:
  using Edges = std::vector<std::pair<char, Automaton::State>>;

  bool add_edges(Automaton::State state, const Digits& digits) {
    const Edges edges = edges_from(digits);
    for (const auto& [byte, to] : edges) automaton_.add_bytes(state, {&byte, 1}, to);
    return !edges.empty();
  }

  Edges edges_from(const Digits& digits) {
    Edges edges;
    for (const char byte : std::string_view(".0123456789")) {
      const std::optional<Digits> next = read(digits, byte);
      const Automaton::State to = next ? state_of(*next) : Automaton::kRefused;
      if (to != Automaton::kRefused) edges.emplace_back(byte, to);
    }
    return edges;
  }

  // Returns kRefused if no number in the range starts with these digits.
  Automaton::State state_of(const Digits& digits) {
    if (const auto known = states_.find(digits); known != states_.end()) return known->second;
    const Automaton::State state = automaton_.add_state();
    const bool accepts = is_in_range(digits);
    if (accepts) automaton_.accept(state);
    const bool goes_on = add_edges(state, digits);
    return states_[digits] = accepts || goes_on ? state : Automaton::kRefused;
  }

  std::optional<Digits> read(Digits digits, char byte) const {
    if (byte == '.') {
      if (digits.whole == 0 || digits.fraction >= 0) return std::nullopt;
      digits = at_point(digits);
    } else if (digits.fraction >= 0) {
      if (digits.whole + digits.fraction >= fraction_until_) return std::nullopt;
      compare(low_.fraction, digits.fraction, byte, digits.low_order);
      if (high_) compare(high_->fraction, digits.fraction, byte, digits.high_order);
      ++digits.fraction;
    } else {
      if (digits.is_zero || digits.whole == whole_digits_) return std::nullopt;
      if (high_ && digits.whole == std::ssize(high_->whole)) return std::nullopt;
      compare(low_.whole, digits.whole, byte, digits.low_order);
      if (high_) compare(high_->whole, digits.whole, byte, digits.high_order);
      digits.is_zero = digits.whole++ == 0 && byte == '0';
    }
    if (digits.fraction >= 0 && (digits.low_order < 0 || digits.high_order > 0)) return {};
    return digits;
  }

  static void compare(const std::string& limit, int place, char digit, int& order) {
    const char theirs = place < std::ssize(limit) ? limit[place] : '0';
    if (order == 0) order = (digit > theirs) - (digit < theirs);
  }

  // Once the whole part has ended, its length decides before its digits do.
  Digits at_point(Digits digits) const {
    const auto settle = [&](const DecimalLimit& limit, int order) {
      const auto length = std::ssize(limit.whole);
      return digits.whole == length ? order : digits.whole > length ? 1 : -1;
    };
    return {.whole = digits.whole,
            .fraction = 0,
            .low_order = settle(low_, digits.low_order),
            .high_order = high_ ? settle(*high_, digits.high_order) : -1};
  }

  bool is_in_range(Digits digits) const {
    if (digits.fraction == 0) return false;
    if (digits.fraction < 0) digits = at_point(digits);
    const auto final_order = [&](const DecimalLimit& limit, int order) {
      return order == 0 && digits.fraction < std::ssize(limit.fraction) ? -1 : order;
    };
    if (final_order(low_, digits.low_order) < (low_.exclusive ? 1 : 0)) return false;
    return !high_ || final_order(*high_, digits.high_order) <= (high_->exclusive ? -1 : 0);
  }

  DecimalLimit low_;
  std::optional<DecimalLimit> high_;
  int fraction_until_;  // a fraction ends once the number has this many digits in all
  int whole_digits_;
  Automaton automaton_;
  std::map<Digits, Automaton::State> states_;
};

// Builds the automaton of those whole magnitudes that a number divides.
class Multiples {
 public:
  Multiples(const Automaton& magnitudes, int divisor)
      : magnitudes_(magnitudes),
        divisor_(divisor),
        states_(static_cast<size_t>(magnitudes.size()) * divisor, kUnknown) {}

  // Returns null if there are none.
  AutomatonPtr build() && {
    if (state_of(0, 0) == Automaton::kRefused) return nullptr;
    return std::make_shared<Automaton>(std::move(automaton_));
  }

 private:
  static constexpr Automaton::State kUnknown = -2;

  Automaton::State state_of(Automaton::State magnitude, int remainder) {
    Automaton::State& state = states_[magnitude * divisor_ + remainder];
    if (state != kUnknown) return state;
    std::array<Automaton::State, 10> targets;
    for (int digit = 0; digit < 10; ++digit) {
      const Automaton::State next = magnitudes_.next(magnitude, static_cast<uint8_t>('0' + digit));
      targets[digit] =
          next == Automaton::kRefused ? next : state_of(next, (10 * remainder + digit) % divisor_);
    }
    const bool accepts = remainder == 0 && magnitudes_.accepts(magnitude);
    if (!accepts && std::ranges::max(targets) == Automaton::kRefused) {
      return state = Automaton::kRefused;
    }
    state = magnitude == 0 ? 0 : automaton_.add_state();
    if (accepts) automaton_.accept(state);
    for (int digit = 0; digit < 10; ++digit) {
      if (targets[digit] == Automaton::kRefused) continue;
      automaton_.add_range(state, '0' + digit, '0' + digit, targets[digit]);
    }
    return state;
  }

  const Automaton& magnitudes_;
  int divisor_;
  std::vector<Automaton::State> states_;  // by the magnitudes' state and the remainder
  Automaton automaton_;
};

NodeId add_magnitudes(Grammar& grammar, NumberRange range, NumberLimit zero, int fraction_until,
                      int divisor = 1) {
  range.raise_low(zero);
  if (range.high && range.high->value < range.low->value) return grammar.never();
  AutomatonPtr automaton = Magnitudes(*range.low, range.high, fraction_until).build();
  if (automaton && divisor > 1) automaton = Multiples(*automaton, divisor).build();
  return automaton ? grammar.lexeme({.automaton = std::move(automaton)}) : grammar.never();
}

int64_t without_trailing_zeros(int64_t number) {
  while (number % 10 == 0) number /= 10;
  return number;
}

// The limit on n that this one on n * scale comes to. `inwards` is 1 for a low limit, or else -1.
std::optional<NumberLimit> scaled_down(std::optional<NumberLimit> limit, long double scale,
                                       int inwards) {
  if (!limit) return limit;
  const long double rest = std::fmod(limit->value, scale);
  const long double whole = std::round((limit->value - rest) / scale);
  if (rest == 0) return NumberLimit{whole, limit->exclusive};
  return NumberLimit{whole, rest * inwards > 0};
}

std::optional<NumberLimit> negated(std::optional<NumberLimit> limit) {
  if (limit) limit->value = -limit->value;
  return limit;
}

}  // namespace

void NumberRange::raise_low(NumberLimit limit) {
  if (!low || limit.value > low->value || (limit.value == low->value && limit.exclusive)) {
    low = limit;
  }
}

void NumberRange::lower_high(NumberLimit limit) {
  if (!high || limit.value < high->value || (limit.value == high->value && limit.exclusive)) {
    high = limit;
  }
}

bool NumberRange::holds(long double value) const {
  if (low && (low->exclusive ? value <= low->value : value < low->value)) return false;
  return !high || (high->exclusive ? value < high->value : value <= high->value);
}

NodeId add_numbers(Grammar& grammar, const NumberRange& range, bool only_integers) {
  const bool excludes =
      (range.low && range.low->exclusive) || (range.high && range.high->exclusive);
  const int fraction_until = only_integers ? 0 : excludes ? kDistinctDigits : kUsualDigits;
  const NodeId positive = add_magnitudes(grammar, range, {}, fraction_until);
  const NodeId negative = add_magnitudes(grammar, {negated(range.high), negated(range.low)},
                                         {.exclusive = true}, fraction_until);
  const NodeId decimal =
      grammar.any_of({positive, grammar.sequence({grammar.text("-"), negative})});
  if (only_integers || range.low || range.high) return decimal;
  const NodeId exponent = grammar.sequence(
      {grammar.one_of({"e", "e+", "e-", "E", "E+", "E-"}),
       grammar.lexeme({.automaton = run_of_bytes("0123456789"), .length = {1, 2}})});
  return grammar.sequence({decimal, grammar.optional(exponent)});
}

bool is_usable_step(int64_t step) {
  return step > 0 && without_trailing_zeros(step) <= kMaxDivisor;
}

NodeId add_multiples(Grammar& grammar, const NumberRange& range, int64_t step) {
  const int64_t divisor = without_trailing_zeros(step);
  const int64_t scale = step / divisor;
  const auto low = scaled_down(range.low, static_cast<long double>(scale), 1);
  const auto high = scaled_down(range.high, static_cast<long double>(scale), -1);
  const auto magnitudes = [&](const NumberRange& side) {
    return add_magnitudes(grammar, side, {.exclusive = true}, 0, static_cast<int>(divisor));
  };
  const NodeId negative =
      grammar.sequence({grammar.text("-"), magnitudes({negated(high), negated(low)})});
  const NodeId nonzero = grammar.sequence({grammar.any_of({magnitudes({low, high}), negative}),
                                           grammar.text(std::to_string(scale).substr(1))});
  return range.holds(0) ? grammar.any_of({grammar.text("0"), nonzero}) : nonzero;
}

}  // namespace ternd::grammar
