#pragma once

#include "engine/gguf/metadata.h"

namespace ternd::test {

// Adds a byte-level BPE vocabulary of 400 to 1,000 tokens, and a ChatML template. Token b is the
// byte b; then come a few words, characters and parts of characters, and pairs of letters. The last
// three are <|endoftext|>, <|im_start|> and <|im_end|>, which is the end token. No BOS is added.
// `padding` unused tokens follow them.
void add_tiny_vocabulary(gguf::Metadata& metadata, int size, int padding = 0);

}  // namespace ternd::test
