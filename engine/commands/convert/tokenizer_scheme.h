#pragma once

#include "engine/commands/convert/json.h"
#include "engine/gguf/metadata.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd::convert {

// How a tokenizer.json prepares text, in GGUF's terms.
struct TokenizerScheme {
  tokenizer::Family family = tokenizer::Family::kByteLevel;
  gguf::Metadata keys;  // those that name the family and tell of its steps
};

// Goes by the steps and patterns in the file, not by the model's name. Throws an Error for steps
// that GGUF cannot express.
TokenizerScheme recognise_scheme(const Json& tokenizer);

}  // namespace ternd::convert
