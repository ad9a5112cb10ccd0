#pragma once

#include <string_view>

#include "engine/commands/convert/json.h"

namespace ternd::convert {

// How a tokenizer.json prepares text, in GGUF's terms.
struct TokenizerScheme {
  bool sentence_piece = false;     // otherwise byte-level BPE
  bool adds_space_prefix = false;  // SentencePiece only
  bool composes = false;           // byte-level BPE only: it has an NFC step
  std::string_view pre_tokenizer = "default";
};

// Goes by the steps and patterns in the file, not by the model's name. Throws an Error for steps
// that GGUF cannot express.
TokenizerScheme recognise_scheme(const Json& tokenizer);

}  // namespace ternd::convert
