#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd::tokenizer {

// One family's way to encode the plain text between special tokens.
class TextEncoder {
 public:
  virtual ~TextEncoder() = default;

  // Appends to `tokens`. The text is not empty.
  virtual void encode(std::string_view text, std::vector<Token>& tokens) const = 0;

  virtual bool adds_bos_by_default() const = 0;
  virtual bool adds_space_prefix() const = 0;
};

// Both keep `vocabulary`, and throw an Error for damaged or unsupported metadata.
std::unique_ptr<TextEncoder> make_byte_level_encoder(const gguf::Metadata& metadata,
                                                     const Vocabulary& vocabulary);
std::unique_ptr<TextEncoder> make_sentence_piece_encoder(const gguf::Metadata& metadata,
                                                         const Vocabulary& vocabulary);

}  // namespace ternd::tokenizer
