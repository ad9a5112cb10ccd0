#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/base/digits.h"
#include "engine/base/error.h"
#include "server/jinja/access.h"
#include "server/jinja/builtins.h"
#include "server/jinja/json.h"
#include "server/jinja/operators.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

// A number as Python's int() and float() take it, in the form that from_chars takes.
std::string bare_number(const Text& text) {
  std::string digits(lower(strip(text, nullptr, Side::kBoth)).view());
  if (digits.starts_with('+')) digits.erase(0, 1);
  std::erase(digits, '_');
  return digits;
}

std::optional<int64_t> parse_integer(const Text& text, int64_t base) {
  if (base < 2 || base > 36) return std::nullopt;
  std::string digits = bare_number(text);
  const size_t sign = digits.starts_with('-');
  const std::string_view prefix = std::string_view(digits).substr(sign, 2);
  if ((base == 16 && prefix == "0x") || (base == 8 && prefix == "0o") ||
      (base == 2 && prefix == "0b")) {
    digits.erase(sign, 2);
  }
  return read_digits<int64_t>(digits, static_cast<int>(base));
}

std::optional<double> as_real(const Value& value) {
  value.require_defined();
  if (value.is_string()) return read_digits<double>(bare_number(value.text()));
  return value.is_number() ? std::optional(value.real()) : std::nullopt;
}

Value to_integer(const Value& self, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind("default", "base");
  if (self.is_integer()) return self.integer();
  if (self.is_string()) {
    if (const auto number = parse_integer(self.text(), base.integer_or(10))) return *number;
  }
  const std::optional<double> real = as_real(self);
  return real && std::isfinite(*real) ? truncate_to_integer(*real) : fallback.value_or(int64_t{0});
}

Value to_float(const Value& self, const Arguments& arguments) {
  const auto [fallback] = arguments.bind("default");
  const std::optional<double> real = as_real(self);
  return real ? *real : fallback.value_or(0.0);
}

Value absolute(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  if (!self.is_integer()) return std::abs(self.real());
  return self.integer() < 0 ? negate(self) : self.integer();
}

Value round_filter(const Value& self, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind("precision", "method");
  const int64_t places = std::clamp<int64_t>(precision.integer_or(0), -300, 300);
  const Text direction = method.text_or("common");
  const double scale = std::pow(10.0, places);
  if (direction.view() == "ceil") return std::ceil(self.real() * scale) / scale;
  if (direction.view() == "floor") return std::floor(self.real() * scale) / scale;
  if (direction.view() != "common") fail("round's method must be common, ceil or floor");
  if (places < 0) {
    const double unit = std::pow(10.0, -places);
    const double rounded = std::nearbyint(self.real() / unit) * unit;
    return self.is_integer() ? Value(truncate_to_integer(rounded)) : Value(rounded);
  }
  if (self.is_integer()) return self.integer();
  // Scaling would round twice; printing rounds the exact value once.
  return read_digits<double>(fmt::format("{:.{}f}", self.real(), places)).value_or(self.real());
}

Value default_filter(const Value& self, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind("default_value", "boolean");
  if (!self.is_undefined() && (!if_false.flag() || self.is_true())) return self;
  return fallback.value ? *fallback.value : Text();
}

Value attribute(const Value& self, const Arguments& arguments) {
  return get_own_attribute(self, arguments.only("name"));
}

// This is the `tojson` of transformers. Jinja's own sorts keys and escapes HTML.
Value json(const Value& self, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.item_separator = Text(indent.given() ? "," : ", "),
                  .sort_keys = sort_keys.flag(),
                  .ensure_ascii = ensure_ascii.flag()};
  if (indent.given()) {
    style.indent = indent.value->is_string() ? indent.value->text()
                                             : repeat(Text(" "), indent.value->integer());
  }
  if (separators.given()) {
    const Values pair = items_of(*separators.value);
    if (pair.size() != 2) fail("tojson takes two separators, not {}", pair.size());
    style.item_separator = pair[0].text();
    style.key_separator = pair[1].text();
  }
  return to_json(self, style);
}

constexpr NamedBuiltin kValueFilters[] = {
    {"abs", absolute},   {"attr", attribute}, {"d", default_filter},   {"default", default_filter},
    {"float", to_float}, {"int", to_integer}, {"round", round_filter}, {"tojson", json},
};

}  // namespace

BuiltinTable value_filters() { return kValueFilters; }

}  // namespace ternd::jinja
