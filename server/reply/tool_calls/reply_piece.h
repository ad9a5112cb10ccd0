#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ternd {

struct ReplyPiece {
  enum class Kind {
    kReasoning,
    kText,
    kCall,       // `text` is the tool's name
    kArguments,  // of the latest call, as JSON
  };

  Kind kind = Kind::kText;
  std::string text;

  bool operator==(const ReplyPiece&) const = default;
};

// Joins the text to the last piece, if that is of the same kind.
inline void add_piece(ReplyPiece::Kind kind, std::string_view text,
                      std::vector<ReplyPiece>& pieces) {
  if (text.empty()) return;
  if (pieces.empty() || pieces.back().kind != kind) pieces.push_back({kind});
  pieces.back().text += text;
}

}  // namespace ternd
