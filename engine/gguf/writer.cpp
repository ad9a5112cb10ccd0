#include "engine/gguf/writer.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/gguf/format.h"
#include "kernels/check.h"
#include "kernels/types.h"

namespace ternd::gguf {
namespace {

template <typename T>
void append(std::string& header, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    append<uint64_t>(header, value.size());
    header += value;
  } else if constexpr (kIsArray<T>) {
    append<uint64_t>(header, value.size());
    for (const auto& element : value) append<typename T::value_type>(header, element);
  } else {
    header.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

void append_entry(std::string& header, const std::string& key, const Value& value) {
  append(header, key);
  if (value.index() >= kScalarTypes) append(header, kArrayTypeId);
  append(header, scalar_type_id(value.index() % kScalarTypes));
  std::visit([&](const auto& held) { append(header, held); }, value);
}

void append_tensor(std::string& header, const TensorDeclaration& tensor, uint64_t offset) {
  append(header, tensor.name);
  append<uint32_t>(header, tensor.shape.size());
  for (const int64_t size : tensor.shape) append(header, size);
  append(header, tensor.type);
  append(header, offset);
}

}  // namespace

int64_t TensorDeclaration::size_bytes() const {
  const WeightFormat& format = weight_format(type);
  TERND_CHECK(!shape.empty() && shape.size() <= kMaxDimensions);
  TERND_CHECK(shape[0] % format.block_weights == 0);
  return format.row_bytes(
      std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
}

Writer::Writer(const std::filesystem::path& path, const Metadata& metadata,
               std::span<const TensorDeclaration> tensors)
    : file_(path), alignment_(data_alignment(metadata)) {
  std::string header(kMagic);
  append(header, kNewestVersion);
  append<uint64_t>(header, tensors.size());
  append<uint64_t>(header, metadata.entries().size());
  for (const auto& [key, value] : metadata.entries()) append_entry(header, key, value);
  uint64_t offset = 0;
  for (const TensorDeclaration& tensor : tensors) {
    TERND_CHECK(tensor.size_bytes() > 0);
    append_tensor(header, tensor, offset);
    tensor_bytes_.push_back(tensor.size_bytes());
    offset += round_up(tensor_bytes_.back(), alignment_);
  }
  file_.write(std::as_bytes(std::span(header)));
  pad(header.size());
}

void Writer::write(std::span<const std::byte> data) {
  while (!data.empty()) {
    TERND_CHECK(current_tensor_ < tensor_bytes_.size());
    const uint64_t size = tensor_bytes_[current_tensor_];
    const size_t taken = std::min<uint64_t>(data.size(), size - current_bytes_);
    file_.write(data.first(taken));
    data = data.subspan(taken);
    current_bytes_ += taken;
    if (current_bytes_ == size) {
      pad(size);
      ++current_tensor_;
      current_bytes_ = 0;
    }
  }
}

void Writer::commit() {
  TERND_CHECK(current_tensor_ == tensor_bytes_.size());
  file_.commit();
}

void Writer::pad(uint64_t written_bytes) {
  file_.write(std::vector<std::byte>(round_up(written_bytes, alignment_) - written_bytes));
}

}  // namespace ternd::gguf
