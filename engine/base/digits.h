#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace ternd {

// Returns nothing unless all of `digits` spells one Number. An integer may be given a base.
template <typename Number, typename... Base>
std::optional<Number> read_digits(std::string_view digits, Base... base) {
  Number number{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number, base...);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace ternd
