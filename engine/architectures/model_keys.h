#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/architectures/model_spec.h"
#include "engine/gguf/metadata.h"

namespace ternd {

// Reads the metadata keys that start with an architecture's name. Every method throws an Error that
// names the key if its value is out of range, or if it is absent and has no fallback.
class ModelKeys {
 public:
  // Far above any real model's, and low enough that products of sizes cannot overflow.
  static constexpr int kMaxLayers = 4096;
  static constexpr int kMaxHeads = 4096;
  static constexpr int kMaxWidth = 1 << 20;
  static constexpr int kMaxContext = 1 << 30;

  ModelKeys(const gguf::Metadata& metadata, std::string_view architecture)
      : metadata_(metadata), architecture_(architecture) {}

  const gguf::Metadata& metadata() const { return metadata_; }
  std::string name(std::string_view key) const;

  int count(std::string_view key, int most, std::optional<int> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  void expect(std::string_view key, int size) const;  // for a size that the kernels fix

  // The keys that families have in common.
  int width() const { return count("embedding_length", kMaxWidth); }
  int context() const { return count("context_length", kMaxContext); }
  int layers() const { return count("block_count", kMaxLayers) - mtp_blocks(); }
  int mtp_blocks() const;
  AttentionSpec attention() const;  // only its sizes
  RopeConfig rope(const AttentionSpec& attention) const;
  FeedForwardSpec dense_network() const;
  FeedForwardSpec routed_experts() const;

 private:
  // Writers store 0 in some keys to say that they are unused.
  bool is_nonzero(std::string_view key) const { return metadata_.real(name(key)).value_or(0) != 0; }

  const gguf::Metadata& metadata_;
  std::string_view architecture_;
};

}  // namespace ternd
