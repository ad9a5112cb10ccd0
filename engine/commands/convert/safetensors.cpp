#include "engine/commands/convert/safetensors.h"

#include <algorithm>
#include <cstring>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/within_file.h"
#include "engine/commands/convert/json.h"

namespace ternd::convert {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr int64_t kMaxTensorBytes = int64_t{1} << 50;

// A file is the length of a JSON header, the header, and the data that its offsets count from.
std::string_view header_text(std::string_view file) {
  refuse_lfs_pointer(file);
  uint64_t length = 0;
  if (file.size() <= sizeof length) fail("the file is truncated: it has {} bytes", file.size());
  std::memcpy(&length, file.data(), sizeof length);
  file.remove_prefix(sizeof length);
  if (length > kMaxHeaderBytes || file[0] != '{') fail("this is not a safetensors file");
  if (length > file.size()) fail("the file is truncated within its header");
  return file.substr(0, length);
}

// Old encoders store the integers 0, 1, 2 and so on as a tensor.
bool is_counter(std::string_view name) { return name.ends_with("embeddings.position_ids"); }

WeightType read_type(const Json& dtype) {
  for (const WeightType type : {WeightType::kF32, WeightType::kF16, WeightType::kBF16}) {
    if (weight_format(type).name == dtype.string()) return type;
  }
  dtype.refuse(fmt::format("is {}; only F32, F16 and BF16 are supported", quote(dtype.string())));
}

SourceTensor read_tensor(const Json& entry, const MappedFile& file, size_t data_offset) {
  SourceTensor tensor{.type = read_type(entry["dtype"]), .file = &file};
  if (!entry["shape"].exists()) entry["shape"].refuse("is missing");
  int64_t bytes = weight_format(tensor.type).block_bytes;
  for (const Json& size : entry["shape"].elements()) {
    tensor.shape.push_back(size.integer(1, kMaxTensorBytes / bytes));
    bytes *= tensor.shape.back();
  }
  const std::vector<Json> offsets = entry["data_offsets"].elements();
  if (offsets.size() != 2) entry["data_offsets"].refuse("must be two numbers");
  const int64_t begin = offsets[0].integer(0, INT64_MAX);
  const int64_t end = offsets[1].integer(begin, INT64_MAX);
  if (end - begin != bytes) {
    entry.refuse(fmt::format("has {} bytes, but its shape takes {}", end - begin, bytes));
  }
  const auto data = file.bytes().subspan(data_offset);
  if (end > std::ssize(data)) entry.refuse("runs past the end: the file is truncated");
  tensor.data = data.subspan(begin, bytes);
  return tensor;
}

void check_no_overlap(const std::map<std::string, SourceTensor>& tensors) {
  std::vector<const std::pair<const std::string, SourceTensor>*> by_address;
  for (const auto& entry : tensors) by_address.push_back(&entry);
  std::stable_sort(by_address.begin(), by_address.end(), [](const auto* a, const auto* b) {
    return a->second.data.data() < b->second.data.data();
  });
  for (size_t i = 1; i < by_address.size(); ++i) {
    const auto& [name, tensor] = *by_address[i - 1];
    const auto& [next_name, next] = *by_address[i];
    if (tensor.data.data() + tensor.data.size() > next.data.data()) {
      fail("tensors {} and {} overlap", quote(name), quote(next_name));
    }
  }
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder) {
  std::error_code ignored;
  if (const fs::path whole = folder / "model.safetensors"; fs::exists(whole, ignored)) {
    add_file(whole);
  } else if (const fs::path index = whole.string() + ".index.json"; fs::exists(index, ignored)) {
    add_shards(index);
  } else {
    fail("{} has neither model.safetensors nor model.safetensors.index.json", folder.string());
  }
}

void Checkpoint::add_shards(const fs::path& index) {
  const Json weight_map = Json::read(index)["weight_map"];
  if (!weight_map.exists()) weight_map.refuse("is missing");
  for (const auto& [name, shard] : weight_map.members()) {
    if (shard.string().find('/') != std::string_view::npos) {
      shard.refuse("must name a file in the same folder");
    }
    const fs::path path = index.parent_path() / shard.string();
    if (!files_.contains(path)) add_file(path);
    if (!is_counter(name) && !tensors_.contains(std::string(name))) {
      fail("{} lacks tensor {}, which the index puts there", path.string(), quote(name));
    }
  }
}

void Checkpoint::add_file(const fs::path& path) {
  const MappedFile& file = files_.emplace(path, path).first->second;
  const std::string_view text = within_file(path, [&] { return header_text(file.text()); });
  const Json header = Json::parse(text, path);
  std::map<std::string, SourceTensor> found;
  for (const auto& [name, entry] : header.members()) {
    if (name == "__metadata__" || is_counter(name)) continue;
    found.emplace(name, read_tensor(entry, file, sizeof(uint64_t) + text.size()));
  }
  within_file(path, [&] { check_no_overlap(found); });
  tensors_.merge(found);
  if (!found.empty()) {
    fail("{}: tensor {} is in another shard too", path.string(), quote(found.begin()->first));
  }
}

}  // namespace ternd::convert
