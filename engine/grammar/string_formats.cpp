#include "engine/grammar/string_formats.h"

#include <fmt/core.h>

#include "engine/grammar/number_range.h"

namespace ternd::grammar {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

NodeId add_run(Grammar& grammar, std::string_view bytes, Bounds length) {
  return grammar.lexeme({.automaton = run_of_bytes(bytes), .length = length});
}

NodeId add_two_digits(Grammar& grammar, int first, int last, int stride = 1) {
  std::vector<std::string> texts;
  for (int n = first; n <= last; n += stride) texts.push_back(fmt::format("{:02}", n));
  return grammar.one_of(texts);
}

NodeId add_date(Grammar& grammar) {
  const auto days = [&](const std::vector<std::string>& months, int last) {
    return grammar.sequence({grammar.one_of(months), add_two_digits(grammar, 1, last)});
  };
  const NodeId century = add_two_digits(grammar, 10, 99);
  const NodeId leap_year =
      grammar.any_of({grammar.sequence({century, add_two_digits(grammar, 4, 96, 4)}),
                      grammar.sequence({add_two_digits(grammar, 12, 96, 4), grammar.text("00")})});
  const NodeId day =
      grammar.any_of({days({"-01-", "-03-", "-05-", "-07-", "-08-", "-10-", "-12-"}, 31),
                      days({"-04-", "-06-", "-09-", "-11-"}, 30), days({"-02-"}, 28)});
  return grammar.any_of({grammar.sequence({century, add_run(grammar, kDecimalDigits, {2, 2}), day}),
                         grammar.sequence({leap_year, grammar.text("-02-29")})});
}

NodeId add_time(Grammar& grammar) {
  const NodeId sixtieths = grammar.sequence({grammar.text(":"), add_two_digits(grammar, 0, 59)});
  const NodeId clock = grammar.sequence({add_two_digits(grammar, 0, 23), sixtieths});
  const NodeId fraction =
      grammar.sequence({grammar.text("."), add_run(grammar, kDecimalDigits, {1, 6})});
  const NodeId zone =
      grammar.any_of({grammar.text("Z"), grammar.sequence({grammar.one_of({"+", "-"}), clock})});
  return grammar.sequence({clock, sixtieths, grammar.optional(fraction), zone});
}

NodeId add_date_time(Grammar& grammar) {
  return grammar.sequence({add_date(grammar), grammar.text("T"), add_time(grammar)});
}

NodeId add_uuid(Grammar& grammar) {
  std::vector<NodeId> parts;
  for (const int length : {8, 4, 4, 4, 12}) {
    if (!parts.empty()) parts.push_back(grammar.text("-"));
    parts.push_back(add_run(grammar, "0123456789abcdef", {length, length}));
  }
  return grammar.sequence(parts);
}

NodeId add_ipv4(Grammar& grammar) {
  const NodeId byte = add_numbers(grammar, {NumberLimit{0}, NumberLimit{255}}, true);
  return grammar.sequence(
      {byte, grammar.repeat(grammar.sequence({grammar.text("."), byte}), {3, 3})});
}

NodeId add_email(Grammar& grammar) {
  const std::string lower = "0123456789abcdefghijklmnopqrstuvwxyz";
  const auto joined = [&](NodeId word, const std::vector<std::string>& marks, Bounds more) {
    return grammar.sequence(
        {word, grammar.repeat(grammar.sequence({grammar.one_of(marks), word}), more)});
  };
  const NodeId name = add_run(grammar, lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ", {1, 15});
  const NodeId label = joined(add_run(grammar, lower, {1, 20}), {"-"}, {0, 1});
  return grammar.sequence({joined(name, {".", "_", "-", "+"}, {0, 3}), grammar.text("@"),
                           joined(label, {"."}, {1, 3})});
}

constexpr StringFormat kStringFormats[] = {
    {"date", {10, 10}, add_date},
    {"time", {9, 21}, add_time},
    {"date-time", {20, 32}, add_date_time},
    {"uuid", {36, 36}, add_uuid},
    {"ipv4", {7, 15}, add_ipv4},
    {"email", {5, 231}, add_email},
};

}  // namespace

const StringFormat* find_string_format(std::string_view name) {
  for (const StringFormat& format : kStringFormats) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

}  // namespace ternd::grammar
