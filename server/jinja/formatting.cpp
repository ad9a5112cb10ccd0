#include "server/jinja/formatting.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "server/jinja/access.h"
#include "server/jinja/operators.h"
#include "server/jinja/printing.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

constexpr int64_t kMaxPrecision = 500;

// One conversion, in the terms of str.format.
struct Spec {
  std::string_view fill = " ";
  char align = 0;  // one of <>^, or = for between the sign and the digits
  char sign = 0;
  bool alternate = false;
  int64_t width = 0;
  char grouping = 0;
  std::optional<int64_t> precision;
  char type = 0;
};

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

// These take from the front of `rest`. Where no character of the set is there, the result is zero.
char take_one_of(std::string_view& rest, std::string_view set) {
  if (rest.empty() || !is_one_of(rest[0], set)) return 0;
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

std::string_view take_until(std::string_view& rest, std::string_view set) {
  const std::string_view taken = rest.substr(0, rest.find_first_of(set));
  rest.remove_prefix(taken.size());
  return taken;
}

int64_t take_number(std::string_view& rest) {
  int64_t number = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    number = number * 10 + (digit - '0');
    if (number > INT32_MAX) fail("a number in the format is too large");
  }
  return number;
}

std::string integer_digits(int64_t number, const Spec& spec) {
  const uint64_t magnitude = number < 0 ? 0 - static_cast<uint64_t>(number) : number;
  return fmt::format(fmt::runtime(std::string("{:") + spec.type + "}"), magnitude);
}

std::string real_digits(double number, const Spec& spec) {
  const double magnitude = std::abs(number);
  if (!spec.type && !spec.precision) return float_repr(magnitude);
  const int64_t precision = spec.precision.value_or(6);
  if (precision > kMaxPrecision) fail("the precision is over {}", kMaxPrecision);
  if (spec.type == '%') return fmt::format("{:.{}f}%", magnitude * 100, precision);
  const std::string pattern = std::string("{:.{}") + (spec.type ? spec.type : 'g') + "}";
  return fmt::format(fmt::runtime(pattern), magnitude, precision);
}

Text align(const Text& text, const Spec& spec, char by_default) {
  const char side = spec.align ? spec.align : by_default;
  const Text fill(spec.fill);
  if (side != '^') return pad(text, spec.width, fill, side == '<' ? Side::kRight : Side::kLeft);
  const auto length = static_cast<int64_t>(count_characters(text.view()));
  const Text shifted = pad(text, (length + spec.width) / 2, fill, Side::kLeft);
  return pad(shifted, spec.width, fill, Side::kRight);
}

Text format_number(const Value& number, Spec spec) {
  if (!spec.type && number.is_integer()) spec.type = 'd';
  const bool whole = is_one_of(spec.type, "dboxX");
  std::string digits =
      whole ? integer_digits(number.integer(), spec) : real_digits(number.real(), spec);
  if (spec.grouping) {
    size_t end = std::min(digits.find_first_not_of("0123456789"), digits.size());
    while (end > 3) digits.insert(end -= 3, 1, spec.grouping);
  }
  std::string prefix;
  if (std::signbit(number.real())) {
    prefix = "-";
  } else if (is_one_of(spec.sign, "+ ")) {
    prefix = spec.sign;
  }
  if (spec.alternate && whole && spec.type != 'd') prefix += {'0', spec.type};
  if (spec.align != '=') return align(Text(prefix + digits), spec, '>');
  Text result(prefix);
  result.append(pad(Text(digits), spec.width - std::ssize(prefix), Text(spec.fill), Side::kLeft));
  return result;
}

Text format_string(const Text& text, const Spec& spec) {
  const size_t end = spec.precision ? character_offset(text.view(), *spec.precision) : text.size();
  return align(text.slice(0, end), spec, '<');
}

Value converted(const Value& value, char conversion) {
  if (conversion == 's') return to_string(value);
  Text text;
  append_repr(text, value);
  return text;
}

// Copies the pattern, from the start of `rest` up to the next character of the set.
void copy_until(Text& out, const Text& pattern, std::string_view& rest, std::string_view set) {
  const size_t begin = pattern.size() - rest.size();
  const size_t size = take_until(rest, set).size();
  spend(1 + size / 4);
  out.append(pattern, begin, begin + size);
}

Spec take_percent_spec(std::string_view& rest) {
  Spec spec{.align = '>'};
  while (const char flag = take_one_of(rest, "-0+ #")) {
    if (flag == '-') spec.align = '<';
    if (flag == '0' && spec.align == '>') spec.align = '=';
    if (flag == '+' || (flag == ' ' && !spec.sign)) spec.sign = flag;
    if (flag == '#') spec.alternate = true;
  }
  spec.width = take_number(rest);
  if (take_one_of(rest, ".")) spec.precision = take_number(rest);
  spec.type = take_one_of(rest, "srdioxXeEfFgG");
  if (!spec.type) fail("the format has an unsupported conversion");
  return spec;
}

Text format_percent_field(const Value& value, Spec spec) {
  if (is_one_of(spec.type, "sr")) return format_string(converted(value, spec.type).text(), spec);
  if (spec.align == '=') spec.fill = "0";
  if (!is_one_of(spec.type, "di")) return format_number(value, spec);
  spec.type = 'd';
  return format_number(value.is_integer() ? value : truncate_to_integer(value.real()), spec);
}

Spec parse_brace_spec(std::string_view rest) {
  Spec spec;
  const size_t fill_size = rest.empty() ? 0 : character_at(rest, 0).bytes.size();
  const bool has_fill = fill_size < rest.size() && is_one_of(rest[fill_size], "<>^=");
  if (has_fill) {
    spec.fill = rest.substr(0, fill_size);
    rest.remove_prefix(fill_size);
  }
  spec.align = take_one_of(rest, "<>^=");
  spec.sign = take_one_of(rest, "+- ");
  spec.alternate = take_one_of(rest, "#");
  if (take_one_of(rest, "0") && !has_fill) {
    spec.fill = "0";
    if (!spec.align) spec.align = '=';
  }
  spec.width = take_number(rest);
  spec.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".")) spec.precision = take_number(rest);
  spec.type = take_one_of(rest, "sdboxXeEfFgG%");
  if (!rest.empty()) fail("the format has an unsupported specification");
  return spec;
}

Value field_key(std::string_view name) {
  std::string_view rest = name;
  const int64_t index = take_number(rest);
  return rest.empty() ? Value(index) : Value::string(name);
}

// Reads a name such as `0`, `user.name` or `row[2]`.
Value take_field(std::string_view& rest, const Arguments& arguments, size_t& next_index) {
  const std::string_view name = take_until(rest, ".[!:}");
  const Value key = name.empty() ? Value::count(next_index++) : field_key(name);
  const Value* argument = arguments.keywords.find(key);
  if (key.is_integer() && key.integer() < std::ssize(arguments.positional)) {
    argument = &arguments.positional[key.integer()];
  }
  if (!argument) fail("there is no argument for the field '{}'", name);
  Value value = *argument;
  while (const char accessor = take_one_of(rest, ".[")) {
    if (accessor == '.') {
      value = get_attribute(value, Value::string(take_until(rest, ".[!:}")));
    } else {
      value = get_item(value, field_key(take_until(rest, "]")));
      take_one_of(rest, "]");
    }
  }
  return value;
}

Text format_brace_field(std::string_view& rest, const Arguments& arguments, size_t& next_index) {
  Value value = take_field(rest, arguments, next_index);
  if (take_one_of(rest, "!")) value = converted(value, take_one_of(rest, "sr"));
  const std::string_view spec_text = take_one_of(rest, ":") ? take_until(rest, "}") : "";
  if (!take_one_of(rest, "}")) fail("a field of the format is not closed");
  if (spec_text.empty()) return to_string(value).text();
  const Spec spec = parse_brace_spec(spec_text);
  const bool is_text = spec.type ? spec.type == 's' : !value.is_number();
  return is_text ? format_string(value.text(), spec) : format_number(value, spec);
}

}  // namespace

Text format_percent(const Text& pattern, const Value& operand) {
  const Values operands = operand.kind() == Value::Kind::kTuple ? operand.items() : Values{operand};
  spend_on_scan(pattern.size());
  size_t used = 0;
  Text out;
  std::string_view rest = pattern.view();
  for (copy_until(out, pattern, rest, "%"); take_one_of(rest, "%");
       copy_until(out, pattern, rest, "%")) {
    if (take_one_of(rest, "%")) {
      out.append("%");
      continue;
    }
    const Value* value = nullptr;
    if (take_one_of(rest, "(")) {
      value = operand.entries().find(take_until(rest, ")"));
      take_one_of(rest, ")");
    } else if (used < operands.size()) {
      value = &operands[used++];
    }
    if (!value) fail("the format needs a value that is not given");
    out.append(format_percent_field(*value, take_percent_spec(rest)));
  }
  if (used < operands.size() && !operand.is_dict()) fail("the format leaves values unused");
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  spend_on_scan(pattern.size());
  size_t next_index = 0;
  Text out;
  std::string_view rest = pattern.view();
  for (copy_until(out, pattern, rest, "{}"); !rest.empty(); copy_until(out, pattern, rest, "{}")) {
    const std::string_view brace = rest.substr(0, 1);
    rest.remove_prefix(1);
    if (take_one_of(rest, brace)) {
      out.append(brace);
    } else if (brace == "{") {
      out.append(format_brace_field(rest, arguments, next_index));
    } else {
      fail("the format has a single '}}'");
    }
  }
  return out;
}

}  // namespace ternd::jinja
