#pragma once

#include <cstdint>
#include <functional>
#include <span>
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
  // For a type without kernels, and for type 42 until it is resolved: all up to the next tensor.
  uint64_t bytes = 0;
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

// Gives at least the first `bytes` of a file, which stay valid until the next call.
using FileStart = std::function<std::string_view(uint64_t bytes)>;

// Like the other overload, but for a file that is fetched piece by piece, as from a hub.
Header read_header(uint64_t file_bytes, const FileStart& start);

// Type 42 is Q2_0, but some files use that id for PQ2_0. This tells the two apart by the space that
// the tensors take in all parts of a model, and sets their types and sizes. It throws an Error
// unless exactly one meaning fits them all.
void resolve_type_42(std::span<Header> parts);

}  // namespace ternd::gguf
