#include "engine/grammar/text/source_reader.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "engine/grammar/text/char_set.h"

namespace ternd::grammar {
namespace {

constexpr int kMaxBracketDepth = 200;
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

}  // namespace

SourceReader::Level::Level(SourceReader& reader) : reader_(reader) {
  if (reader.depth_ == kMaxBracketDepth) {
    reader.refuse(fmt::format("brackets nested over {} deep", kMaxBracketDepth));
  }
  ++reader.depth_;
}

SourceReader::SourceReader(std::string_view source) : source_(source) {
  const size_t valid = valid_utf8_prefix(source);
  if (valid < source.size()) refuse_at(valid, "a byte that is not UTF-8");
}

bool SourceReader::take(std::string_view text) {
  if (!sees(text)) return false;
  offset_ += text.size();
  return true;
}

void SourceReader::expect(std::string_view text) {
  if (!take(text)) refuse(fmt::format("no {}", quote(text)));
}

char32_t SourceReader::next() {
  if (at_end()) refuse_next();
  const Character character = first_character(source_.substr(offset_));
  offset_ += character.bytes.size();
  return character.code;
}

std::string_view SourceReader::take_while(std::string_view bytes) {
  const size_t begin = offset_;
  while (sees_one_of(bytes)) ++offset_;
  return source_.substr(begin, offset_ - begin);
}

std::string_view SourceReader::take_until(std::string_view bytes) {
  const size_t begin = offset_;
  offset_ = std::min(source_.find_first_of(bytes, begin), source_.size());
  return source_.substr(begin, offset_ - begin);
}

std::string_view SourceReader::take_name(std::string_view marks) {
  const size_t begin = offset_;
  for (; !at_end(); ++offset_) {
    const auto byte = static_cast<uint8_t>(source_[offset_]);
    if ((byte >= 0x80 || std::isalnum(byte) == 0) && !sees_one_of(marks)) break;
  }
  return source_.substr(begin, offset_ - begin);
}

char32_t SourceReader::hex(size_t digits) {
  const std::string_view text = source_.substr(offset_, digits);
  uint32_t code = 0;
  if (text.size() < digits || text.find_first_not_of(kHexDigits) != std::string_view::npos ||
      std::from_chars(text.data(), text.data() + digits, code, 16).ec != std::errc() ||
      code > kLastChar) {
    refuse("an escape that is no character's code");
  }
  offset_ += digits;
  return code;
}

std::optional<int32_t> SourceReader::number() {
  const std::string_view digits = take_while("0123456789");
  if (digits.empty()) return std::nullopt;
  int32_t value = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
    refuse("a count that is too large");
  }
  return value;
}

std::optional<Bounds> SourceReader::repetition(std::string_view blanks) {
  if (take("*")) return Bounds{};
  if (take("+")) return Bounds{.min = 1};
  if (take("?")) return Bounds{0, 1};
  const size_t begin = offset_;
  if (!take("{")) return std::nullopt;
  const auto count = [&] {
    take_while(blanks);
    const std::optional<int32_t> value = number();
    take_while(blanks);
    return value;
  };
  const std::optional<int32_t> least = count();
  const std::optional<int32_t> most = take(",") ? count() : least;
  if ((!least && !most) || !take("}")) {
    offset_ = begin;
    return std::nullopt;
  }
  const Bounds bounds{least.value_or(0), most.value_or(Bounds::kNone)};
  if (bounds.min > bounds.max) refuse_at(begin, "counts that are out of order");
  return bounds;
}

char32_t SourceReader::escaped() {
  const size_t begin = offset_ - 1;
  const char32_t letter = next();
  switch (letter) {
    case 't': return '\t';
    case 'n': return '\n';
    case 'r': return '\r';
    case 'f': return '\f';
    case 'v': return '\v';
    case 'x':
    case 'u':
    case 'U': return escaped_code(letter);
    default: break;
  }
  if (letter >= 0x80 || std::isalnum(static_cast<int>(letter)) == 0) return letter;
  refuse_at(begin, fmt::format("the unknown escape \\{}", static_cast<char>(letter)));
}

// The code may be in braces, and a pair of surrogates is one character.
char32_t SourceReader::escaped_code(char32_t letter) {
  if (take("{")) {
    const size_t begin = offset_;
    const size_t digits = take_while(kHexDigits).size();
    offset_ = begin;
    const char32_t code = hex(digits);
    expect("}");
    return code;
  }
  const char32_t code = hex(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
  const size_t end = offset_;
  if (code >> 10 == 0xd800 >> 10 && !sees("\\u{") && take("\\u")) {
    const char32_t low = hex(4);
    if (low >> 10 == 0xdc00 >> 10) return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
  }
  offset_ = end;
  return code;
}

void SourceReader::refuse_at(size_t offset, std::string_view what) const {
  const std::string_view before = source_.substr(0, offset);
  const size_t column = utf8_length(before.substr(before.rfind('\n') + 1)) + 1;
  if (source_.find('\n') == std::string_view::npos) fail("it has {} at column {}", what, column);
  fail("it has {} at line {}, column {}", what, std::count(before.begin(), before.end(), '\n') + 1,
       column);
}

void SourceReader::refuse_next() const {
  if (at_end()) refuse("an unexpected end");
  refuse("an unexpected " + quote(first_character(source_.substr(offset_)).bytes));
}

}  // namespace ternd::grammar
