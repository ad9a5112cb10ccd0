#include "engine/commands/perplexity/baseline.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <string_view>

#include "engine/base/message.h"
#include "kernels/check.h"

namespace ternd::perplexity {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "ternd baseline 1";
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(BaselineKey);

// A code is a logit's distance below the largest, up to 32. The rounding adds about 1e-8 to a KL
// divergence, and tokens that lie further down hold less than that of the probability.
constexpr float kCodesPerNat = 2048;
constexpr float kLargestCode = UINT16_MAX;

class Hasher {
 public:
  template <typename T>
  void add(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> ||
                  std::is_convertible_v<T, std::string_view>) {
      constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
      hash_ = (hash_ ^ (hash_ >> 32) ^ std::hash<T>{}(value)) * kOddMultiplier;
    } else {
      add(value.size());
      for (const typename T::value_type& item : value) add(item);
    }
  }

  uint64_t hash() const { return hash_; }

 private:
  uint64_t hash_ = 0;
};

uint64_t hash_model(const gguf::File& model) {
  constexpr size_t kPieceBytes = 16 << 20;
  Hasher hasher;
  for (const auto& [key, value] : model.metadata().entries()) {
    hasher.add(key);
    std::visit([&](const auto& content) { hasher.add(content); }, value);
  }
  for (const gguf::Tensor& tensor : model.tensors()) {
    hasher.add(tensor.name);
    hasher.add(tensor.type);
    for (size_t first = 0; first < tensor.data.size(); first += kPieceBytes) {
      const auto piece =
          tensor.data.subspan(first, std::min(kPieceBytes, tensor.data.size() - first));
      hasher.add(std::string_view(reinterpret_cast<const char*>(piece.data()), piece.size()));
      model.release(piece);
    }
  }
  return hasher.hash();
}

size_t row_bytes(int64_t vocabulary) {
  return sizeof(BaselineScore) + vocabulary * sizeof(uint16_t);
}

size_t file_bytes(const BaselineKey& key) {
  return kHeaderBytes + key.rows * row_bytes(key.vocabulary);
}

void check_disk_space(const fs::path& path, size_t bytes) {
  const fs::path folder = fs::absolute(path).parent_path();
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  if (unknown || space.available >= bytes) return;
  throw SettingError(fmt::format("the f16 run takes {} MiB on disk, and {} has {} MiB free; lower ",
                                 bytes >> 20, folder.string(), space.available >> 20) +
                     setting::kPerplexityChunks + ", or put " + setting::kPerplexityBaseline +
                     " on another disk");
}

}  // namespace

BaselineKey BaselineKey::of(const gguf::File& model, int vocabulary, const Windows& windows) {
  Hasher text;
  text.add(windows.tokens);
  return {hash_model(model), text.hash(), windows.length, windows.scored_rows(), vocabulary};
}

BaselineWriter::BaselineWriter(const fs::path& path, const BaselineKey& key)
    : file_(path), codes_(key.vocabulary) {
  check_disk_space(path, file_bytes(key));
  file_.write(std::as_bytes(std::span(kMagic)));
  file_.write(std::as_bytes(std::span(&key, 1)));
}

void BaselineWriter::add(const Distribution& row, Token next) {
  TERND_CHECK(row.logits().size() == codes_.size());
  const BaselineScore score{static_cast<float>(row.logprob(next)), row.likeliest()};
  const float largest = row.logits()[row.likeliest()];
  std::ranges::transform(row.logits(), codes_.begin(), [&](float logit) {
    return static_cast<uint16_t>(
        std::lrint(std::min((largest - logit) * kCodesPerNat, kLargestCode)));
  });
  file_.write(std::as_bytes(std::span(&score, 1)));
  file_.write(std::as_bytes(std::span(codes_)));
}

std::optional<BaselineReader> BaselineReader::open(const fs::path& path, const BaselineKey& key) {
  if (std::error_code unreadable; !fs::exists(path, unreadable)) return std::nullopt;
  MappedFile file(path);
  if (!file.text().empty() && !file.text().starts_with(kMagic)) {
    fail("{} exists and is not a baseline; name another file", path.string());
  }
  if (file.bytes().size() != file_bytes(key)) return std::nullopt;
  BaselineKey stored;
  std::memcpy(&stored, &file.bytes()[kMagic.size()], sizeof stored);
  if (stored != key) return std::nullopt;
  return BaselineReader(std::move(file), key.vocabulary);
}

BaselineReader::BaselineReader(MappedFile file, int64_t vocabulary)
    : file_(std::move(file)), offset_(kHeaderBytes), codes_(vocabulary), logits_(vocabulary) {}

BaselineReader::Row BaselineReader::next() {
  const size_t size = row_bytes(std::ssize(codes_));
  TERND_CHECK(offset_ + size <= file_.bytes().size());
  const auto stored = file_.bytes().subspan(offset_, size);
  offset_ += size;
  BaselineScore score;
  std::memcpy(&score, stored.data(), sizeof score);
  std::memcpy(codes_.data(), &stored[sizeof score], size - sizeof score);
  file_.release(stored);
  std::ranges::transform(codes_, logits_.begin(),
                         [](uint16_t code) { return static_cast<float>(code) / -kCodesPerNat; });
  return {score, Distribution(logits_)};
}

}  // namespace ternd::perplexity
