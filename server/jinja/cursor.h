#pragma once

#include <string_view>
#include <vector>

#include "server/jinja/lexer.h"

namespace ternd::jinja {

// The parsers' place among the lexemes. It stops at the last one.
class Cursor {
 public:
  // Counts a level of the parsers' recursion, and throws an Error if there are too many.
  class Nesting {
   public:
    explicit Nesting(Cursor& cursor);
    ~Nesting() { --cursor_.nesting_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    Cursor& cursor_;
  };

  explicit Cursor(std::string_view source) : lexemes_(tokenize(source)) {}

  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& next();
  int line() const { return peek().line; }

  // Whether a name or a symbol with this spelling is next.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool at(Lexeme::Kind kind) const { return peek().kind == kind; }
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string_view expect_name();
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  // Whether the name occurs between `start`, which `peek` gave earlier, and here.
  bool passed_name(std::string_view name, const Lexeme& start) const;

 private:
  std::vector<Lexeme> lexemes_;
  size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace ternd::jinja
