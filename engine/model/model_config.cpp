#include "engine/model/model_config.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "engine/error.h"
#include "kernels/kv_layout.h"

namespace ternd {
namespace {

struct Architecture {
  std::string_view name;
  bool pairs_adjacent;
  bool has_head_norms;
};

constexpr Architecture kArchitectures[] = {
    {"llama", true, false},
    {"qwen2", false, false},
    {"qwen3", false, true},
};

// Far above any real model's, and low enough that products of sizes cannot overflow.
constexpr int kMaxLayers = 4096;
constexpr int kMaxHeads = 4096;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxContext = 1 << 30;

const Architecture& find_architecture(const gguf::Metadata& metadata) {
  const auto name = metadata.string("general.architecture");
  if (!name) fail("the file is not a model: it has no general.architecture");
  std::string supported;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == *name) return architecture;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", architecture.name);
  }
  fail("the architecture '{}' is not supported (only {})", *name, supported);
}

// The keys under an architecture's name. One without a fallback is required.
class Keys {
 public:
  Keys(const gguf::Metadata& metadata, std::string_view architecture)
      : metadata_(metadata), architecture_(architecture) {}

  std::string name(std::string_view key) const { return fmt::format("{}.{}", architecture_, key); }

  int count(std::string_view key, int most, std::optional<int> fallback = {}) const {
    const int64_t value = required<int64_t>(key, metadata_.integer(name(key)), fallback);
    if (value < 1 || value > most) fail("{} is {}, outside 1 to {}", name(key), value, most);
    return static_cast<int>(value);
  }

  double positive(std::string_view key, std::optional<double> fallback = {}) const {
    const double value = required(key, metadata_.real(name(key)), fallback);
    if (!std::isfinite(value) || value <= 0) fail("{} is {}, not positive", name(key), value);
    return value;
  }

  // Writers store 0 in some keys to say that they are unused.
  bool is_nonzero(std::string_view key) const { return metadata_.real(name(key)).value_or(0) != 0; }

  std::optional<std::string> text(std::string_view key) const {
    return metadata_.string(name(key));
  }

 private:
  template <typename Value>
  Value required(std::string_view key, std::optional<Value> value,
                 std::optional<Value> fallback) const {
    if (!value && !fallback) fail("the model lacks the key {}", name(key));
    return value ? *value : *fallback;
  }

  const gguf::Metadata& metadata_;
  std::string_view architecture_;
};

RopeConfig read_rope(const Keys& keys, const ModelConfig& config) {
  RopeConfig rope;
  rope.dimensions = keys.count("rope.dimension_count", config.head_size, config.head_size);
  if (rope.dimensions % 2 != 0) fail("{} is odd", keys.name("rope.dimension_count"));
  rope.base = keys.positive("rope.freq_base", rope.base);
  if (rope.base <= 1) fail("{} is {}, not above 1", keys.name("rope.freq_base"), rope.base);
  rope.attention_factor = keys.positive("rope.scaling.attn_factor", 1);

  const std::string type = keys.text("rope.scaling.type").value_or("linear");
  if (type == "none") return rope;
  if (type != "linear" && type != "yarn") {
    fail("the RoPE scaling '{}' is not supported (only linear, yarn)", type);
  }
  for (const std::string_view key : {"rope.scale_linear", "rope.scaling.factor"}) {
    if (keys.is_nonzero(key)) rope.scaling_factor = keys.positive(key);
  }
  rope.yarn = type == "yarn";
  if (rope.yarn) {
    rope.original_context =
        keys.count("rope.scaling.original_context_length", kMaxContext, config.context);
    rope.yarn_beta_fast = keys.positive("rope.scaling.yarn_beta_fast", rope.yarn_beta_fast);
    rope.yarn_beta_slow = keys.positive("rope.scaling.yarn_beta_slow", rope.yarn_beta_slow);
  }
  return rope;
}

void read_heads(const Keys& keys, ModelConfig& config) {
  config.heads = keys.count("attention.head_count", kMaxHeads);
  config.kv_heads = keys.count("attention.head_count_kv", config.heads, config.heads);
  if (config.heads % config.kv_heads != 0) {
    fail("{} query heads cannot share {} key heads evenly", config.heads, config.kv_heads);
  }
  config.head_size = keys.count("attention.key_length", kMaxWidth, config.width / config.heads);
  if (config.head_size % kHeadSizeMultiple != 0 || config.head_size > kMaxHeadSize) {
    fail("the head size {} is not supported (only multiples of {} up to {})", config.head_size,
         kHeadSizeMultiple, kMaxHeadSize);
  }
  if (keys.count("attention.value_length", kMaxWidth, config.head_size) != config.head_size) {
    fail("keys and values of different lengths are not supported");
  }
}

int read_vocabulary(const gguf::File& file) {
  const gguf::Tensor* embedding = file.find_tensor("token_embd.weight");
  if (embedding == nullptr) fail("the model lacks the tensor token_embd.weight");
  if (embedding->shape.size() != 2 || embedding->shape[1] > kMaxVocabulary) {
    fail("the tensor token_embd.weight is not a table of at most {} rows", kMaxVocabulary);
  }
  const auto* tokens = file.metadata().strings("tokenizer.ggml.tokens");
  if (tokens != nullptr && std::ssize(*tokens) != embedding->shape[1]) {
    fail("the vocabulary has {} tokens, but token_embd.weight has {} rows", tokens->size(),
         embedding->shape[1]);
  }
  return static_cast<int>(embedding->shape[1]);
}

// These would load without complaint and then write nonsense.
void refuse_unsupported_features(const gguf::Metadata& metadata, const Keys& keys) {
  if (keys.is_nonzero("expert_count")) fail("models with a mixture of experts are not supported");
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with("prism.hadamard.")) {
      fail("weights in a rotated basis ({}) are not supported", key);
    }
  }
}

}  // namespace

void check_architecture(const gguf::Metadata& metadata) { find_architecture(metadata); }

ModelConfig read_model_config(const gguf::File& file) {
  const Architecture& architecture = find_architecture(file.metadata());
  const Keys keys(file.metadata(), architecture.name);
  refuse_unsupported_features(file.metadata(), keys);

  ModelConfig config;
  config.architecture = architecture.name;
  config.layers = keys.count("block_count", kMaxLayers);
  config.width = keys.count("embedding_length", kMaxWidth);
  config.feed_forward = keys.count("feed_forward_length", kMaxWidth);
  config.context = keys.count("context_length", kMaxContext);
  config.norm_epsilon = static_cast<float>(keys.positive("attention.layer_norm_rms_epsilon"));
  config.has_head_norms = architecture.has_head_norms;
  config.vocabulary = read_vocabulary(file);
  read_heads(keys, config);
  config.rope = read_rope(keys, config);
  config.rope.pairs_adjacent = architecture.pairs_adjacent;
  return config;
}

}  // namespace ternd
