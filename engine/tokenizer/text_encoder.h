#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd::tokenizer {

// How WordPiece normalises text. GGUF has no standard key for the third.
inline constexpr std::string_view kLowerCaseKey = "tokenizer.ggml.normalizer.lowercase";
inline constexpr std::string_view kStripAccentsKey = "tokenizer.ggml.normalizer.strip_accents";
inline constexpr std::string_view kPartIdeographsKey =
    "tokenizer.ggml.normalizer.handle_chinese_chars";
inline constexpr size_t kMaxWordPieceCharacters = 100;  // a longer word is unknown

// How Unigram does. GGUF has no standard key for the third, without which it follows the second.
inline constexpr std::string_view kCharacterMapKey = "tokenizer.ggml.precompiled_charsmap";
inline constexpr std::string_view kJoinSpacesKey = "tokenizer.ggml.remove_extra_whitespaces";
inline constexpr std::string_view kTrimEndKey = "tokenizer.ggml.remove_trailing_whitespace";

// Which special tokens go around a text.
struct Framing {
  bool bos = false;
  bool eos = false;
};

// One family's way to encode the plain text between special tokens.
class TextEncoder {
 public:
  virtual ~TextEncoder() = default;

  // Appends to `tokens`. The text is not empty.
  virtual void encode(std::string_view text, std::vector<Token>& tokens) const = 0;

  virtual Framing default_framing() const = 0;  // for a file that does not say
  virtual bool adds_space_prefix() const = 0;
};

// Each keeps `vocabulary`, and throws an Error for damaged or unsupported metadata.
std::unique_ptr<TextEncoder> make_byte_level_encoder(const gguf::Metadata& metadata,
                                                     const Vocabulary& vocabulary);
std::unique_ptr<TextEncoder> make_sentence_piece_encoder(const gguf::Metadata& metadata,
                                                         const Vocabulary& vocabulary);
std::unique_ptr<TextEncoder> make_word_piece_encoder(const gguf::Metadata& metadata,
                                                     const Vocabulary& vocabulary);
std::unique_ptr<TextEncoder> make_unigram_encoder(const gguf::Metadata& metadata,
                                                  const Vocabulary& vocabulary);

}  // namespace ternd::tokenizer
