#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "engine/grammar/grammar.h"

namespace ternd::grammar {

// A place in the source of a regular expression or a grammar. What fails throws an Error whose
// message starts with "it has", and names the place.
class SourceReader {
 public:
  // Counts one level of brackets for as long as it lives, and so bounds a parser's recursion.
  class Level {
   public:
    explicit Level(SourceReader& reader);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --reader_.depth_; }

   private:
    SourceReader& reader_;
  };

  explicit SourceReader(std::string_view source);

  bool at_end() const { return offset_ == source_.size(); }
  size_t offset() const { return offset_; }
  void seek(size_t offset) { offset_ = offset; }

  bool sees(std::string_view text) const { return source_.substr(offset_).starts_with(text); }
  bool sees_one_of(std::string_view bytes) const {
    return !at_end() && bytes.find(source_[offset_]) != std::string_view::npos;
  }
  bool take(std::string_view text);
  void expect(std::string_view text);
  char32_t next();

  std::string_view take_while(std::string_view bytes);
  std::string_view take_until(std::string_view bytes);
  std::string_view take_name(std::string_view marks);  // letters, digits and these marks

  char32_t hex(size_t digits);
  std::optional<int32_t> number();

  // Reads *, +, ?, {m}, {m,}, {m,n} or {,n}, if one is next. `blanks` may come inside the braces.
  std::optional<Bounds> repetition(std::string_view blanks);

  // After a backslash, reads \t, \n, \r, \f, \v, \xHH, \uHHHH or \UHHHHHHHH, or a mark that stands
  // for itself.
  char32_t escaped();

  [[noreturn]] void refuse(std::string_view what) const { refuse_at(offset_, what); }
  [[noreturn]] void refuse_at(size_t offset, std::string_view what) const;
  [[noreturn]] void refuse_next() const;

 private:
  char32_t escaped_code(char32_t letter);

  std::string_view source_;
  size_t offset_ = 0;
  int depth_ = 0;
};

}  // namespace ternd::grammar
