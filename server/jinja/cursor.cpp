#include "server/jinja/cursor.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/jinja/syntax.h"

namespace ternd::jinja {

Cursor::Nesting::Nesting(Cursor& cursor) : cursor_(cursor) {
  if (++cursor_.nesting_ > kMaxNesting)
    fail_at(cursor_.line(), "the template is nested too deeply");
}

const Lexeme& Cursor::peek(size_t ahead) const {
  return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& Cursor::next() {
  const Lexeme& current = peek();
  ++position_;
  return current;
}

bool Cursor::at(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) &&
         lexeme.text == word;
}

bool Cursor::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void Cursor::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("'{}'", word));
}

std::string_view Cursor::expect_name() {
  if (!at(Lexeme::Kind::kName)) fail_expecting("a name");
  return next().text;
}

void Cursor::fail_expecting(std::string_view expected) const {
  const std::string found =
      at(Lexeme::Kind::kEnd) ? "the end of the template" : "'" + peek().text + "'";
  fail_at(line(), fmt::format("expected {}, found {}", expected, found));
}

bool Cursor::passed_name(std::string_view name, const Lexeme& start) const {
  return std::any_of(&start, &peek(), [&](const Lexeme& lexeme) {
    return lexeme.kind == Lexeme::Kind::kName && lexeme.text == name;
  });
}

}  // namespace ternd::jinja
