#pragma once

#include "engine/gguf/metadata.h"

namespace ternd::test {

// Adds a byte-level BPE vocabulary of 400 to 1,000 tokens, and a ChatML template. Token b is the
// byte b; then come a few words, characters and parts of characters, and pairs of letters. The last
// three are <|endoftext|>, <|im_start|> and <|im_end|>, which is the end token. No BOS is added.
// `padding` unused tokens follow them.
void add_tiny_vocabulary(gguf::Metadata& metadata, int size, int padding = 0);

// Adds a WordPiece vocabulary: [PAD], [UNK], [CLS] and [SEP], and then each visible ASCII character
// but the capitals, first as the start of a word and then within one. So "ab c" is five tokens.
void add_tiny_word_pieces(gguf::Metadata& metadata);
inline constexpr int kTinyWordPieces = 4 + 2 * 68;

}  // namespace ternd::test
