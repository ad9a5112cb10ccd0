#pragma once

// This folder turns text into tokens and back, with the vocabulary in a model's metadata. Special
// tokens are matched first, and a TextEncoder of the vocabulary's family takes the text between.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/utf8.h"
#include "engine/gguf/metadata.h"
#include "kernels/types.h"

namespace ternd {

struct EncodeOptions {
  bool add_special = false;   // add BOS and EOS, if the model asks for them
  bool parse_special = true;  // read control-token text as control tokens
  // Control-token text that overlaps one of these ranges stays text. They must be sorted.
  std::span<const ByteRange> literal;
};

// Two texts as one input of a ranker.
struct TokenPair {
  std::vector<Token> tokens;
  size_t type_0_tokens = 0;  // the rest have type 1
};

// Immutable, and safe to use from many threads.
class Tokenizer {
 public:
  // Throws an Error for a damaged or unsupported vocabulary.
  explicit Tokenizer(const gguf::Metadata& metadata);

  // Takes any bytes, in time that is near-linear in their number.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;

  // Puts the tokens that `add_special` would add around an encoded text.
  std::vector<Token> frame(std::span<const Token> text) const;

  // WordPiece gives `[CLS] first [SEP] second [SEP]`, with type 1 from `second` on. The others give
  // `<s> first </s></s> second </s>`, all of type 0.
  TokenPair frame_pair(std::span<const Token> first, std::span<const Token> second) const;

  // The bytes that a token stands for, which may be part of a character. For a control token, its
  // spelling. Throws an Error for an id outside the vocabulary.
  std::string_view piece(Token token) const;

  // Joins the pieces, less the space that the tokenizer puts before a text.
  std::string decode(std::span<const Token> tokens) const;

  int size() const;
  bool is_control(Token token) const;
  // Whether it is a control token that a reply's text shows, as its reader needs it.
  bool is_reply_markup(Token token) const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  bool adds_bos() const;

  // Every token that ends a generation: end of sequence, of turn and of message.
  const std::vector<Token>& end_tokens() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace ternd
