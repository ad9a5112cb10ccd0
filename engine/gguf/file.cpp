#include "engine/gguf/file.h"

#include <algorithm>
#include <cstring>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/within_file.h"
#include "engine/gguf/format.h"
#include "kernels/check.h"

namespace ternd::gguf {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxParts = 99'999;  // the file names have five digits
constexpr uint32_t kInt64TypeId = 27;

// Where a file stands in a split model.
struct Split {
  int64_t index = 0;
  int64_t count = 1;
  std::optional<int64_t> tensors;  // the number in all parts together

  std::string suffix() const { return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count); }
};

struct Part {
  MappedFile mapping;
  Header header;
  Split split;
};

Split read_split(const Metadata& metadata) {
  // A model that was merged again keeps these keys, with a count of 0.
  const int64_t count = metadata.integer("split.count").value_or(1);
  if (count == 0 || count == 1) return {};
  const int64_t index = metadata.integer("split.no").value_or(-1);
  if (index < 0 || index >= count || count > kMaxParts) {
    fail("split.no {} and split.count {} do not describe a part of a model", index, count);
  }
  return {index, count, metadata.integer("split.tensors.count")};
}

Part read_part(const fs::path& path) {
  Part part{MappedFile(path)};
  within_file(path, [&] {
    part.header = read_header(part.mapping.text());
    part.split = read_split(part.header.metadata);
  });
  part.mapping.release(part.mapping.bytes());
  return part;
}

// Reads part `index` of the model that the file at `path` belongs to.
Part read_sibling(const fs::path& path, const Split& known, int64_t index) {
  std::string name = path.string();
  if (!name.ends_with(known.suffix())) {
    fail("{} is part {} of {}, so its name must end in {}", name, known.index + 1, known.count,
         known.suffix());
  }
  const std::string suffix = Split{index, known.count}.suffix();
  name.replace(name.size() - suffix.size(), suffix.size(), suffix);
  if (std::error_code ignored; !fs::exists(name, ignored)) {
    fail("part {} of {} of the model is missing: {}", index + 1, known.count, name);
  }
  Part part = read_part(name);
  if (part.split.index != index || part.split.count != known.count) {
    fail("{} says that it is part {} of {}", name, part.split.index + 1, part.split.count);
  }
  if (part.split.tensors != known.tensors) {
    fail("{} belongs to another model than {}", name, path.string());
  }
  return part;
}

}  // namespace

File File::open(const fs::path& path, const Overrides& overrides) {
  File file = open_any_types(path);
  within_file(path, [&] {
    file.refuse_unsupported_tensors();
    file.override_keys(overrides);
  });
  return file;
}

File File::open_any_types(const fs::path& path) {
  if (std::error_code ignored; fs::exists(path / "config.json", ignored)) {
    fail("{} is a folder, not a GGUF file; make one from it with `ternd convert`", path.string());
  }
  Part named = read_part(path);
  const Split split = named.split;
  std::vector<MappedFile> mappings;
  std::vector<Header> headers;
  for (int64_t index = 0; index < split.count; ++index) {
    std::optional<Part> sibling;
    Part& part = index == split.index ? named : sibling.emplace(read_sibling(path, split, index));
    mappings.push_back(std::move(part.mapping));
    headers.push_back(std::move(part.header));
  }
  within_file(path, [&] { resolve_type_42(headers); });

  File file;
  for (size_t i = 0; i < headers.size(); ++i) {
    file.add_part(std::move(mappings[i]), std::move(headers[i]));
  }
  within_file(path, [&] { file.check_tensors_are_complete(); });
  return file;
}

File File::from_memory(Metadata metadata, std::vector<Tensor> tensors,
                       std::shared_ptr<const void> keep_alive) {
  File file;
  file.version_ = kNewestVersion;
  file.metadata_ = std::move(metadata);
  file.tensors_ = std::move(tensors);
  file.memory_ = std::move(keep_alive);
  for (size_t i = 0; i < file.tensors_.size(); ++i) {
    file.tensor_index_.emplace(file.tensors_[i].name, i);
  }
  file.check_tensors_are_complete();
  return file;
}

void File::override_keys(const Overrides& overrides) {
  for (const auto& [key, value] : overrides.keys.entries()) metadata_.set(key, value);
  for (const auto& [key, value] : overrides.architecture_keys.entries()) {
    metadata_.set(metadata_.string("general.architecture").value_or("") + '.' + key, value);
  }
}

void File::add_part(MappedFile part, Header header) {
  if (parts_.empty()) {
    version_ = static_cast<int>(header.version);
    metadata_ = std::move(header.metadata);
  }
  for (TensorEntry& entry : header.tensors) {
    if (const WeightFormat* format = find_weight_format(entry.type_id)) {
      tensor_index_.emplace(entry.name, tensors_.size());
      tensors_.push_back({std::move(entry.name), format->type, std::move(entry.shape),
                          part.bytes().subspan(header.data_offset + entry.offset, entry.bytes)});
    } else {
      const uint64_t bytes = entry.shape[0] * sizeof(int64_t);
      if (entry.type_id == kInt64TypeId && entry.shape.size() == 1 && bytes <= entry.bytes) {
        integer_lists_[entry.name] = part.bytes().subspan(header.data_offset + entry.offset, bytes);
      }
      unsupported_tensors_.push_back(std::move(entry));
    }
  }
  parts_.push_back(std::move(part));
}

void File::check_tensors_are_complete() const {
  for (const Tensor& tensor : tensors_) {
    if (find_tensor(tensor.name) != &tensor) fail("tensor {} appears twice", quote(tensor.name));
  }
  const auto found = static_cast<int64_t>(tensors_.size() + unsupported_tensors_.size());
  const int64_t promised = read_split(metadata_).tensors.value_or(found);
  if (found != promised) fail("the parts hold {} of the model's {} tensors", found, promised);
}

void File::refuse_unsupported_tensors() const {
  if (unsupported_tensors_.empty()) return;
  const TensorEntry& first = unsupported_tensors_.front();
  refuse_tensor_type(first.name, first.type_id);
}

std::optional<std::vector<int64_t>> File::find_integers(std::string_view name) const {
  const auto list = integer_lists_.find(name);
  if (list == integer_lists_.end()) return std::nullopt;
  std::vector<int64_t> values(list->second.size() / sizeof(int64_t));
  std::memcpy(values.data(), list->second.data(), list->second.size());
  return values;
}

const Tensor* File::find_tensor(std::string_view name) const {
  const auto place = tensor_index_.find(name);
  return place == tensor_index_.end() ? nullptr : &tensors_[place->second];
}

int64_t File::size_bytes() const {
  int64_t bytes = 0;
  for (const MappedFile& part : parts_) bytes += std::ssize(part.bytes());
  if (parts_.empty()) {
    for (const Tensor& tensor : tensors_) bytes += std::ssize(tensor.data);
  }
  return bytes;
}

void File::release(std::span<const std::byte> data) const {
  if (data.empty() || parts_.empty()) return;
  const auto part = std::find_if(parts_.begin(), parts_.end(),
                                 [&](const MappedFile& each) { return each.contains(data); });
  TERND_CHECK(part != parts_.end());
  part->release(data);
}

}  // namespace ternd::gguf
