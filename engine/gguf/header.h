#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"

namespace ternd::gguf {

struct TensorEntry {
  std::string name;
  uint32_t type_id = 0;
  std::vector<int64_t> shape;
  uint64_t offset = 0;  // from Header::data_offset
  uint64_t bytes = 0;   // for a type without kernels, all up to the next tensor
};

// All of one file that comes before the tensors' data.
struct Header {
  uint32_t version = 0;
  Metadata metadata;
  std::vector<TensorEntry> tensors;
  uint64_t data_offset = 0;
};

// `file` is the whole file. Each tensor of the result lies within it, aligned and apart from the
// others. Throws an Error that names the first fault.
Header read_header(std::string_view file);

}  // namespace ternd::gguf
