#include "tests/support/tiny_dflash.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <set>
#include <sstream>

#include "engine/base/error.h"
#include "engine/gguf/writer.h"
#include "tests/support/tiny_model.h"
#include "tests/support/tiny_vocabulary.h"
#include "tests/support/tiny_weights.h"

namespace ternd::test {
namespace {

class DflashWriter {
 public:
  DflashWriter(std::string_view type, std::string_view variants)
      : type_(tiny_model("qwen3", type).types.front()) {
    std::istringstream names{std::string(variants)};
    for (std::string name; std::getline(names, name, '+');) unknown_.insert(name);
    variants_ = unknown_;
    has("plain");
    is_old_ = has("old-names");
  }

  void write(const std::filesystem::path& path) {
    set_keys();
    add_tensors();
    if (!unknown_.empty()) fail("unknown variant '{}'", *unknown_.begin());
    gguf::Writer writer(path, metadata_, declarations_);
    writer.write(data_);
    writer.commit();
    if (has("own-vocabulary")) relabel_head_tokens(path);
  }

 private:
  static constexpr int kWidth = 256;
  static constexpr int kVocabulary = 512;
  static constexpr int kHeadRows = 160;
  static constexpr int kHeads = 4;
  static constexpr int kKeyHeads = 2;
  static constexpr int kHeadSize = 128;
  static constexpr int kHidden = 256;
  static constexpr int kRank = 32;
  static constexpr int kTaps = 2;
  static constexpr int kGroup = 16;

  bool has(const std::string& variant) {
    unknown_.erase(variant);
    return variants_.contains(variant);
  }

  void set(std::string_view key, gguf::Value value) {
    metadata_.set(fmt::format("{}.{}", is_old_ ? "dspark" : "dflash", key), std::move(value));
  }
  void set_own(std::string_view key, gguf::Value value) {
    set(fmt::format("{}{}", is_old_ ? "dspark." : "", key), std::move(value));
  }

  void set_keys() {
    metadata_.set("general.architecture", std::string(is_old_ ? "dspark" : "dflash"));
    set("block_count", 2);
    set("context_length", 4096);
    set("embedding_length", kWidth);
    set("feed_forward_length", kHidden);
    set("attention.head_count", kHeads);
    set("attention.head_count_kv", kKeyHeads);
    set("attention.key_length", kHeadSize);
    set("attention.value_length", kHeadSize);
    set("attention.layer_norm_rms_epsilon", 1e-6F);
    set("rope.freq_base", 1e4F);
    set("rope.dimension_sections", std::vector<int32_t>{64, 0, 0, 0});
    if (has("yarn")) {
      set("rope.scaling.type", std::string("yarn"));
      set("rope.scaling.factor", 4.0F);
      set("rope.scaling.original_context_length", 64);
    }
    if (has("window") || has("long-window")) {
      set("attention.sliding_window", has("window") ? 70 : 600);
      set("attention.sliding_window_pattern", std::vector<bool>{true, has("window")});
    }
    if (has("causal")) set("attention.causal", true);
    if (has("idle-anchor")) set_own("sample_from_anchor", false);
    if (has("noise")) set_own("log_snr_conditioning", true);
    set_own("block_size", has("markov") ? 4 : 8);
    if (is_old_) {
      set_own("target_layers", taps_ = {0, 1});
      set_own("mask_token_id", 300);
      return;
    }
    taps_ = has("early-taps") ? std::vector{0, 1} : std::vector{2, 0, 1};
    set_own("target_layers", taps_);
    add_tiny_vocabulary(metadata_, kVocabulary);
    metadata_.set("tokenizer.ggml.mask_token_id", 300);
  }

  std::string named(std::string_view name, std::string_view old_name) const {
    return is_old_ ? fmt::format("dspark.{}", old_name) : std::string(name);
  }

  void add_tensors() {
    const int head_rows = has("own-vocabulary") ? kHeadRows : kVocabulary;
    add_matrix(named("fc", "fc"), kWidth * static_cast<int>(taps_.size()), kWidth, 1);
    add_norm(named("enc.output_norm", "hidden_norm"), kWidth, 1);
    add_norm("output_norm", kWidth, 3 / std::sqrt(float{kWidth}));
    if (has("own-tables")) add_matrix("token_embd", kWidth, kVocabulary, std::sqrt(float{kWidth}));
    if (has("own-tables") || has("own-vocabulary")) {
      add_matrix("output", kWidth, head_rows, std::sqrt(float{kWidth}));
    }
    for (const char* prefix : {"blk.0.", "blk.1."}) add_layer(prefix);
    const float root_rank = std::sqrt(float{kRank});
    if (has("selector")) {
      set_own("conv_kernel_size", kTaps);
      set_own("conv_group_size", kGroup);
      set_own("selector_rank", kRank);
      set_own("selector_top_k", 16);
      add_matrix("selector_hidden", kWidth, kRank, 2);
      add_matrix("selector_predecessor", kRank, kVocabulary, root_rank);
      add_matrix("selector_successor", kRank, kVocabulary, root_rank);
    }
    if (has("markov")) {
      add_matrix(named("markov_w1", "markov_head_a"), kRank, kVocabulary, root_rank);
      add_matrix(named("markov_w2", "markov_head_b"), kRank, head_rows, 2);
      add_matrix(named("conf_proj", "confidence_head"), kWidth + kRank, 1, 2);
      add_random(named("conf_proj", "confidence_head") + ".bias", WeightType::kF32, {1}, 0.5F);
    }
    if (has("noise")) {
      for (const auto& [name, columns] : {std::pair{"log_snr_fc1", 128}, {"log_snr_fc2", kWidth}}) {
        add_matrix(named(name, name), columns, kWidth, 1.5F);
        add_random(named(name, name) + ".bias", WeightType::kF32, {kWidth}, 0.3F);
      }
    }
    if (has("own-vocabulary")) {
      std::vector<int64_t> tokens(kHeadRows);
      for (int row = 0; row < kHeadRows; ++row) tokens[row] = (row * 37 + 11) % kVocabulary;
      add({"d2t", WeightType::kF32, {2 * kHeadRows}}, std::as_bytes(std::span(tokens)));
    }
  }

  void add_layer(const std::string& prefix) {
    add_matrix(prefix + "attn_q", kWidth, kHeads * kHeadSize, 1);
    add_matrix(prefix + "attn_k", kWidth, kKeyHeads * kHeadSize, 1);
    add_matrix(prefix + "attn_v", kWidth, kKeyHeads * kHeadSize, 1);
    add_matrix(prefix + "attn_output", kHeads * kHeadSize, kWidth, 2);
    add_norm(prefix + "attn_q_norm", kHeadSize, 1.4F);
    add_norm(prefix + "attn_k_norm", kHeadSize, 1.4F);
    add_matrix(prefix + "ffn_gate", kWidth, kHidden, 1);
    add_matrix(prefix + "ffn_up", kWidth, kHidden, 1);
    add_matrix(prefix + "ffn_down", kHidden, kWidth, 1);
    for (const std::string& sublayer : {prefix + "attn", prefix + "ffn"}) {
      add_norm(sublayer + "_norm", kWidth, 1);
      if (!has("selector")) continue;
      add_random(sublayer + "_conv_base", WeightType::kF32, {kWidth, kTaps, 2}, 0.6F);
      add_matrix(sublayer + "_conv_proj", kWidth, 2 * kTaps * kWidth / kGroup, 0.3F);
    }
  }

  // With inputs of size 1, its outputs have the size `gain`.
  void add_matrix(const std::string& name, int columns, int rows, float gain) {
    const bool fits = columns % weight_format(type_).block_weights == 0;
    add_random(name + ".weight", fits ? type_ : WeightType::kQ5_0, {columns, rows},
               gain / std::sqrt(static_cast<float>(columns)));
  }

  void add_random(const std::string& name, WeightType type, const std::vector<int64_t>& shape,
                  float deviation) {
    const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    add({name, type, shape}, TinyWeights(7, name).centred(type, count, deviation));
  }

  void add_norm(const std::string& name, int size, float gain) {
    add({name + ".weight", WeightType::kF32, {size}},
        TinyWeights(7, name).gains(size, gain, false));
  }

  void add(const gguf::TensorDeclaration& tensor, std::span<const std::byte> data) {
    declarations_.push_back(tensor);
    data_.insert(data_.end(), data.begin(), data.end());
  }

  // The writer has no type for integers. In the header, a tensor's name is followed by its rank,
  // its sizes and its type.
  static void relabel_head_tokens(const std::filesystem::path& path) {
    std::string content = read_file(path);
    char* size = &content[content.find(std::string_view("d2t\1\0\0\0", 7)) + 7];
    const uint64_t rows = kHeadRows;
    std::memcpy(size, &rows, sizeof rows);
    size[sizeof rows] = 27;  // I64
    write_file(path, content);
  }

  WeightType type_;
  std::set<std::string> variants_;
  std::set<std::string> unknown_;
  bool is_old_ = false;
  std::vector<int32_t> taps_;
  gguf::Metadata metadata_;
  std::vector<gguf::TensorDeclaration> declarations_;
  std::vector<std::byte> data_;
};

}  // namespace

void write_tiny_dflash(std::string_view type, std::string_view variants,
                       const std::filesystem::path& path) {
  DflashWriter(type, variants).write(path);
}

TinyDflash::TinyDflash(std::string_view type, std::string_view variants) {
  write_tiny_dflash(type, variants, path());
  file_ = gguf::File::open_any_types(path());
}

}  // namespace ternd::test
