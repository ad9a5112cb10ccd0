#pragma once

#include <cstdint>

#include "engine/commands/convert/json.h"
#include "engine/gguf/metadata.h"

namespace ternd::convert {

// Sets the tokenizer's family, its tokens and their types, and its merges or scores, from
// tokenizer.json and tokenizer_config.json. The list is padded to `size`, the embedding's rows.
void convert_token_list(const Json& tokenizer, const Json& settings, int64_t size,
                        gguf::Metadata& metadata);

}  // namespace ternd::convert
