#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ternd::jinja {

struct Lexeme {
  enum class Kind {
    kText,  // outside the tags, with white space already trimmed
    kBeginOutput,
    kEndOutput,
    kBeginTag,
    kEndTag,
    kName,
    kSymbol,
    kString,   // with its escapes decoded
    kInteger,  // numbers are as written, less their underscores
    kFloat,
    kEnd,
  };

  Kind kind;
  std::string text;
  int line;
};

// Follows Jinja with trim_blocks and lstrip_blocks. Drops comments. The last lexeme is kEnd.
std::vector<Lexeme> tokenize(std::string_view source);

// Throws an Error whose message is one line of bounded length.
[[noreturn]] void fail_at(int line, std::string_view message);

}  // namespace ternd::jinja
