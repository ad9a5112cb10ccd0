#include "engine/gguf/header.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/base/error.h"
#include "engine/base/mapped_file.h"
#include "engine/base/quote.h"
#include "engine/gguf/format.h"
#include "kernels/types.h"
#include "kernels/weight_format.h"

namespace ternd::gguf {
namespace {

// These limits are far above what any real model needs. In a file of many gigabytes, a damaged
// count could otherwise fit the file and still exhaust the memory.
constexpr uint64_t kMaxHeaderBytes = 128 << 20;
constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxTensors = 1 << 18;
constexpr uint64_t kMaxArrayLength = 1 << 22;
constexpr uint64_t kMaxWeights = uint64_t{1} << 48;  // of one tensor
constexpr uint64_t kSignatureBytes = 256;            // enough to tell what another kind of file is
constexpr uint32_t kType42 = static_cast<uint32_t>(WeightType::kQ2_0);

class Cursor {
 public:
  Cursor(uint64_t file_bytes, const FileStart& start) : file_bytes_(file_bytes), start_(start) {}

  uint64_t position() const { return position_; }

  void require(uint64_t bytes) const {
    if (bytes > file_bytes_ - position_) {
      fail("the file is truncated or damaged: it ends at byte {}, within its header", file_bytes_);
    }
    if (position_ + bytes > kMaxHeaderBytes) {
      fail("the file is damaged: its header claims more than {} MiB", kMaxHeaderBytes >> 20);
    }
  }

  std::string_view take(uint64_t bytes) {
    require(bytes);
    if (position_ + bytes > known_.size()) known_ = start_(position_ + bytes);
    return known_.substr(std::exchange(position_, position_ + bytes), bytes);
  }

  template <typename T>
  T read() {
    if constexpr (std::is_same_v<T, std::string>) {
      return std::string(take(read<uint64_t>()));
    } else if constexpr (std::is_same_v<T, bool>) {
      return read<uint8_t>() != 0;
    } else {
      T value;
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
      return value;
    }
  }

  uint64_t read_count(std::string_view things, uint64_t limit) {
    const auto count = read<uint64_t>();
    if (count > limit) fail("the file is damaged: it claims {} {}", count, things);
    return count;
  }

  template <typename T>
  std::vector<T> read_array() {
    const uint64_t length = read_count("elements in an array", kMaxArrayLength);
    require(length * std::min(sizeof(T), sizeof(uint64_t)));  // a string has at least its length
    std::vector<T> array;
    array.reserve(length);
    while (array.size() < length) array.push_back(read<T>());
    return array;
  }

 private:
  uint64_t file_bytes_;
  const FileStart& start_;
  std::string_view known_;
  uint64_t position_ = 0;
};

void check_magic(std::string_view file) {
  if (file.empty()) fail("the file is empty");
  if (kMagic.starts_with(file.substr(0, kMagic.size()))) return;
  refuse_lfs_pointer(file);
  if (file.size() > sizeof(uint64_t) && file.substr(sizeof(uint64_t)).starts_with("{\"")) {
    fail("this is a safetensors file, not a GGUF file; run `ternd convert` on its folder");
  }
  fail("this is not a GGUF file");
}

void check_version(uint32_t version) {
  if (version != 0 && (version & 0xffff) == 0) fail("big-endian GGUF files are not supported");
  if (version == 1) fail("GGUF version 1 is obsolete; convert the model again");
  if (version == 0 || version > kNewestVersion) {
    fail("GGUF version {} is not supported, only 2 and 3", version);
  }
}

template <size_t Index = 0>
Value read_typed(Cursor& cursor, std::string_view key, uint32_t type_id, bool is_array) {
  if constexpr (Index == kScalarTypes) {
    fail("metadata key {} has unknown value type {}", quote(key), type_id);
  } else {
    using Scalar = std::variant_alternative_t<Index, Value>;
    if (type_id != scalar_type_id(Index)) {
      return read_typed<Index + 1>(cursor, key, type_id, is_array);
    }
    return is_array ? Value(cursor.read_array<Scalar>()) : Value(cursor.read<Scalar>());
  }
}

void read_entry(Cursor& cursor, Metadata& metadata) {
  auto key = cursor.read<std::string>();
  if (key.empty()) fail("the file is damaged: a metadata key is empty");
  if (metadata.find(key) != nullptr) fail("metadata key {} appears twice", quote(key));
  auto type_id = cursor.read<uint32_t>();
  const bool is_array = type_id == kArrayTypeId;
  if (is_array) type_id = cursor.read<uint32_t>();
  if (type_id == kArrayTypeId) fail("metadata key {} is an array of arrays", quote(key));
  Value value = read_typed(cursor, key, type_id, is_array);
  metadata.set(std::move(key), std::move(value));
}

uint64_t bytes_as(const WeightFormat& format, const TensorEntry& tensor) {
  return format.row_bytes(
      std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies()));
}

TensorEntry read_tensor(Cursor& cursor) {
  TensorEntry tensor{.name = cursor.read<std::string>()};
  if (tensor.name.empty()) fail("the file is damaged: a tensor has no name");
  const auto dimensions = cursor.read<uint32_t>();
  if (dimensions < 1 || dimensions > kMaxDimensions) {
    fail("tensor {} has {} dimensions, not 1 to {}", quote(tensor.name), dimensions,
         kMaxDimensions);
  }
  uint64_t weights = 1;
  for (uint32_t i = 0; i < dimensions; ++i) {
    const auto size = cursor.read<uint64_t>();
    if (size == 0 || size > kMaxWeights / weights) {
      fail("tensor {} has an impossible dimension of {}", quote(tensor.name), size);
    }
    weights *= size;
    tensor.shape.push_back(static_cast<int64_t>(size));
  }
  tensor.type_id = cursor.read<uint32_t>();
  tensor.offset = cursor.read<uint64_t>();
  if (const WeightFormat* format = find_weight_format(tensor.type_id)) {
    if (tensor.shape[0] % format->block_weights != 0) {
      fail("tensor {} has rows of {}, not a multiple of {}'s block of {}", quote(tensor.name),
           tensor.shape[0], format->name, format->block_weights);
    }
    if (tensor.type_id != kType42) tensor.bytes = bytes_as(*format, tensor);
  }
  return tensor;
}

void check_layout(Header& header, uint64_t alignment, uint64_t file_bytes) {
  std::vector<TensorEntry*> last_first;
  for (TensorEntry& tensor : header.tensors) last_first.push_back(&tensor);
  std::stable_sort(last_first.begin(), last_first.end(),
                   [](const auto* a, const auto* b) { return a->offset > b->offset; });

  uint64_t end = file_bytes - std::min(file_bytes, header.data_offset);
  const TensorEntry* next = nullptr;
  for (TensorEntry* tensor : last_first) {
    if (tensor->offset % alignment != 0) {
      fail("tensor {} is at offset {}, not a multiple of the alignment of {}", quote(tensor->name),
           tensor->offset, alignment);
    }
    if (tensor->offset >= end || tensor->bytes > end - tensor->offset) {
      if (next != nullptr)
        fail("tensors {} and {} overlap", quote(tensor->name), quote(next->name));
      fail("the file is truncated: it ends at byte {}, before the end of tensor {}", file_bytes,
           quote(tensor->name));
    }
    if (tensor->bytes == 0) tensor->bytes = end - tensor->offset;
    end = tensor->offset;
    next = tensor;
  }
}

// A file's last tensor may lack its padding.
bool fills_its_space(const WeightFormat& format, const TensorEntry& tensor, uint64_t alignment) {
  if (tensor.shape[0] % format.block_weights != 0) return false;
  const uint64_t bytes = bytes_as(format, tensor);
  return bytes <= tensor.bytes && round_up(bytes, alignment) == round_up(tensor.bytes, alignment);
}

}  // namespace

Header read_header(std::string_view file) {
  return read_header(file.size(), [&](uint64_t) { return file; });
}

Header read_header(uint64_t file_bytes, const FileStart& start) {
  check_magic(start(std::min(file_bytes, kSignatureBytes)));
  Cursor cursor(file_bytes, start);
  cursor.take(kMagic.size());
  Header header{.version = cursor.read<uint32_t>()};
  check_version(header.version);
  const uint64_t tensors = cursor.read_count("tensors", kMaxTensors);
  const uint64_t keys = cursor.read_count("metadata keys", kMaxKeys);
  for (uint64_t i = 0; i < keys; ++i) read_entry(cursor, header.metadata);
  for (uint64_t i = 0; i < tensors; ++i) header.tensors.push_back(read_tensor(cursor));
  const uint64_t alignment = data_alignment(header.metadata);
  header.data_offset = round_up(cursor.position(), alignment);
  check_layout(header, alignment, file_bytes);
  return header;
}

void resolve_type_42(std::span<Header> parts) {
  std::vector<const WeightFormat*> meanings = {&weight_format(WeightType::kQ2_0),
                                               &weight_format(WeightType::kPQ2_0)};
  std::vector<TensorEntry*> tensors;
  for (Header& part : parts) {
    const uint64_t alignment = data_alignment(part.metadata);
    for (TensorEntry& tensor : part.tensors) {
      if (tensor.type_id != kType42) continue;
      std::erase_if(meanings, [&](const WeightFormat* format) {
        return !fills_its_space(*format, tensor, alignment);
      });
      if (meanings.empty()) {
        fail(
            "the tensors of type 42 are neither all Q2_0 in blocks of 64 nor all in blocks of 128: "
            "{} takes {} bytes; the file is truncated, or gives that id another meaning",
            quote(tensor.name), tensor.bytes);
      }
      tensors.push_back(&tensor);
    }
  }
  if (!tensors.empty() && meanings.size() > 1) {
    fail(
        "the tensors of type 42, such as {}, are too small to tell blocks of 64 from blocks of 128",
        quote(tensors.front()->name));
  }
  for (TensorEntry* tensor : tensors) {
    tensor->type_id = static_cast<uint32_t>(meanings.front()->type);
    tensor->bytes = bytes_as(*meanings.front(), *tensor);
  }
}

}  // namespace ternd::gguf
