#pragma once

#include "engine/gguf/metadata.h"

namespace ternd {

// Throws an Error that names the first token on which two files disagree. Padding, which no text
// is tokenized to, agrees with anything.
void check_same_vocabulary(const gguf::Metadata& target, const gguf::Metadata& draft);

}  // namespace ternd
