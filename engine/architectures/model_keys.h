#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

  // Writers store 0 in some keys to say that they are unused.
  bool is_nonzero(std::string_view key) const { return metadata_.real(name(key)).value_or(0) != 0; }
  int count_or_zero(std::string_view key, int most) const {
    return is_nonzero(key) ? count(key, most) : 0;
  }

  // One for each layer, from a key that has a list of them or one for all.
  std::vector<int> layer_counts(std::string_view key, int most) const;

  // A list of a flag for each block, or of one for each layer.
  std::vector<bool> layer_flags(std::string_view key) const;

  // Each layer's window, or 0. Unless the file says otherwise, the last layer of each `period` has
  // none; with no period, the file must say.
  std::vector<int> windows(std::optional<int> period) const;

  // The keys that families have in common.
  int width() const { return count("embedding_length", kMaxWidth); }
  int context() const { return count("context_length", kMaxContext); }
  int layers() const { return count("block_count", kMaxLayers) - mtp_blocks(); }
  int mtp_blocks() const;
  AttentionSpec attention() const;  // only its sizes
  // The same, for a layer whose keys of lengths end in `suffix`.
  AttentionSpec attention(int kv_heads, std::string_view suffix) const;
  RopeConfig rope(const AttentionSpec& attention) const;
  RopeConfig unscaled_rope(int head_size, std::string_view suffix) const;
  float logit_cap() const;  // 0 if there is none
  FeedForwardSpec dense_network() const;
  FeedForwardSpec routed_experts() const;

 private:
  const gguf::Metadata& metadata_;
  std::string_view architecture_;
};

}  // namespace ternd
