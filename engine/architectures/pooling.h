#pragma once

#include <cstdint>

#include "engine/gguf/file.h"

namespace ternd {

class ModelKeys;
struct ModelSpec;

// How an input's rows become its one result. The values are those of GGUF's `pooling_type`.
enum class Pooling : uint32_t {
  kNone,  // the model generates text
  kMean,  // special tokens included
  kFirst,
  kLast,
  kRank,  // a score, from an encoder's first row or a causal model's last
};

// Sets the model's `pooling` and `scores`. `file` is null for one that is yet to be made. Throws an
// Error for a pooling or a ranker's head that is not supported.
void read_pooling(const ModelKeys& keys, const gguf::File* file, ModelSpec& model);

}  // namespace ternd
