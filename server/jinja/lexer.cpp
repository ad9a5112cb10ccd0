#include "server/jinja/lexer.h"

#include <algorithm>

#include "engine/base/digits.h"
#include "engine/base/error.h"
#include "server/jinja/unicode.h"

namespace ternd::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789_";
constexpr std::string_view kLongSymbols[] = {"//", "**", "==", "!=", "<=", ">="};

// Every kind of line ending becomes "\n", and one at the very end is dropped.
std::string normalize_newlines(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

bool is_name_character(char32_t code) {
  return code == '_' || is_letter_or_number(code) || is_mark(code);
}

// The size of a tag such as `{%- raw` at the start of `text`, up to its closing, or zero.
size_t match_bare_tag(std::string_view text, std::string_view name) {
  if (!text.starts_with("{%")) return 0;
  const bool has_sign = text.starts_with("{%-") || text.starts_with("{%+");
  std::string_view rest = without_leading_space(text.substr(2 + has_sign));
  if (!rest.starts_with(name)) return 0;
  rest = without_leading_space(rest.substr(name.size()));
  const bool closes = rest.starts_with("%}") || rest.starts_with("-%}") || rest.starts_with("+%}");
  return closes ? text.size() - rest.size() : 0;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() && {
    while (at_ < source_.size()) {
      read_text(find_opening());
      if (const size_t size = match_bare_tag(rest(), "raw")) {
        advance(size);
        read_raw();
      } else if (rest().starts_with("{#")) {
        skip_comment();
      } else if (rest().starts_with("{%")) {
        read_code(Lexeme::Kind::kBeginTag, "%}", Lexeme::Kind::kEndTag);
      } else if (rest().starts_with("{{")) {
        read_code(Lexeme::Kind::kBeginOutput, "}}", Lexeme::Kind::kEndOutput);
      }
    }
    emit(Lexeme::Kind::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  std::string_view rest() const { return source_.substr(at_); }
  char peek(size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }
  bool digit_at(size_t ahead) const { return is_digit(static_cast<unsigned char>(peek(ahead))); }
  void emit(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  std::string_view advance(size_t size) {
    const std::string_view passed = rest().substr(0, size);
    line_ += static_cast<int>(std::count(passed.begin(), passed.end(), '\n'));
    at_ += passed.size();
    return passed;
  }

  bool accept(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    advance(text.size());
    return true;
  }

  void skip_space() { advance(rest().size() - without_leading_space(rest()).size()); }
  void skip_all_of(std::string_view set) { advance(rest().find_first_not_of(set)); }

  size_t find_opening() const {
    for (size_t at = at_; at + 1 < source_.size(); ++at) {
      if (source_[at] == '{' && std::string_view("{%#").find(source_[at + 1]) != std::string::npos)
        return at;
    }
    return source_.size();
  }

  // Reads up to the tag at `end`, less the white space which that tag strips.
  void read_text(size_t end) {
    std::string_view text = source_.substr(at_, end - at_);
    const std::string_view opening = source_.substr(end, 3);
    if (opening.ends_with('-')) {
      text = without_trailing_space(text);
    } else if (!opening.empty() && !opening.starts_with("{{") && !opening.ends_with('+')) {
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && without_leading_space(text.substr(last_line)).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) emit(Lexeme::Kind::kText, text);
    advance(end - at_);
  }

  void skip_opening() { advance(peek(2) == '-' || peek(2) == '+' ? 3 : 2); }

  // Reads a closing such as `-%}`, if there is one, with the white space that it strips.
  bool accept_closing(std::string_view closing, bool trims_newline) {
    const char sign = peek();
    const bool has_sign = sign == '-' || (sign == '+' && closing != "}}");
    if (!rest().substr(has_sign).starts_with(closing)) return false;
    advance(has_sign + closing.size());
    if (sign == '-') skip_space();
    if (!has_sign && trims_newline) accept("\n");
    return true;
  }

  void skip_comment() {
    skip_opening();
    const size_t size = rest().find("#}");
    if (size == std::string::npos) fail_at(line_, "the comment is not closed");
    advance(size > 0 ? size - 1 : 0);
    while (!accept_closing("#}", true)) advance(1);
  }

  void read_raw() {
    accept_closing("%}", false);
    for (size_t end = at_; (end = source_.find("{%", end)) != std::string::npos; ++end) {
      if (const size_t size = match_bare_tag(source_.substr(end), "endraw")) {
        read_text(end);
        advance(size);
        accept_closing("%}", true);
        return;
      }
    }
    fail_at(line_, "'raw' is not closed");
  }

  void read_code(Lexeme::Kind begin, std::string_view closing, Lexeme::Kind end) {
    const int first_line = line_;
    emit(begin, rest().substr(0, 2));
    skip_opening();
    open_braces_ = 0;
    while (true) {
      skip_space();
      const int line = line_;
      if (open_braces_ == 0 && accept_closing(closing, end == Lexeme::Kind::kEndTag)) {
        lexemes_.push_back({end, std::string(closing), line});
        return;
      }
      if (rest().empty()) fail_at(first_line, fmt::format("'{}' is missing", closing));
      read_lexeme();
    }
  }

  void read_lexeme() {
    if (digit_at(0)) return read_number();
    if (peek() == '"' || peek() == '\'') return read_string();
    const size_t begin = at_;
    while (!rest().empty() && is_name_character(character_at(rest(), 0).code)) {
      advance(character_at(rest(), 0).bytes.size());
    }
    if (at_ > begin) return emit(Lexeme::Kind::kName, source_.substr(begin, at_ - begin));
    for (const std::string_view symbol : kLongSymbols) {
      if (accept(symbol)) return emit(Lexeme::Kind::kSymbol, symbol);
    }
    if (peek() == '{') ++open_braces_;
    if (peek() == '}' && open_braces_ > 0) --open_braces_;
    emit(Lexeme::Kind::kSymbol, advance(character_at(rest(), 0).bytes.size()));
  }

  void read_number() {
    const size_t begin = at_;
    Lexeme::Kind kind = Lexeme::Kind::kInteger;
    if (peek() == '0' && std::string_view("bBoOxX").find(peek(1)) != std::string::npos) {
      advance(2);
      skip_all_of("0123456789abcdefABCDEF_");
    } else {
      const bool is_index = source_[at_ - 1] == '.';  // as in `rows.0.1`
      skip_all_of(kDigits);
      if (!is_index && accept_fraction_or_exponent()) kind = Lexeme::Kind::kFloat;
    }
    emit(kind, source_.substr(begin, at_ - begin));
    std::erase(lexemes_.back().text, '_');
  }

  bool accept_fraction_or_exponent() {
    const size_t begin = at_;
    if (digit_at(1) && accept(".")) skip_all_of(kDigits);
    const size_t marks = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
    if ((peek() == 'e' || peek() == 'E') && digit_at(marks)) {
      advance(marks);
      skip_all_of(kDigits);
    }
    return at_ > begin;
  }

  void read_string() {
    const int line = line_;
    const std::string_view quote = advance(1);
    std::string text;
    while (!accept(quote)) {
      if (rest().empty()) fail_at(line, "the string is not closed");
      if (accept("\\")) {
        read_escape(text);
      } else {
        text += advance(1);
      }
    }
    lexemes_.push_back({Lexeme::Kind::kString, std::move(text), line});
  }

  void read_escape(std::string& out) {
    if (accept("\n")) return;
    if (const size_t simple = std::string_view("\\'\"abfnrtv").find(peek());
        simple != std::string::npos) {
      advance(1);
      out += "\\'\"\a\b\f\n\r\t\v"[simple];
    } else if (const size_t hex = std::string_view("xuU").find(peek()); hex != std::string::npos) {
      advance(1);
      append_utf8(out, read_code_point(size_t{2} << hex, 16));
    } else if (const size_t octal = rest().substr(0, 3).find_first_not_of("01234567");
               octal > 0 && !rest().empty()) {
      append_utf8(out, read_code_point(std::min<size_t>(octal, 3), 8));
    } else {
      out += '\\';
    }
  }

  char32_t read_code_point(size_t size, int base) {
    const std::string_view digits = advance(size);
    const std::optional<uint32_t> code = read_digits<uint32_t>(digits, base);
    if (!code || digits.size() != size || *code > 0x10FFFF) {
      fail_at(line_, "the string has a malformed escape");
    }
    return *code;
  }

  std::string_view source_;
  size_t at_ = 0;
  int line_ = 1;
  int open_braces_ = 0;  // inside a dict, `}}` closes no tag
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> tokenize(std::string_view source) {
  const std::string normalized = normalize_newlines(source);
  return Lexer(normalized).run();
}

void fail_at(int line, std::string_view message) {
  constexpr size_t kMaxCharacters = 500;
  std::string shown(message.substr(0, character_offset(message, kMaxCharacters)));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
  fail("line {}: {}", line, shown);
}

}  // namespace ternd::jinja
