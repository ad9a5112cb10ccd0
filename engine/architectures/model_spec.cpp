#include "engine/architectures/model_spec.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "kernels/backend.h"

namespace ternd {
namespace {

struct Architecture {
  std::string_view name;
  bool pairs_adjacent;
  bool has_head_norms;
  bool is_hybrid = false;
  bool has_experts = false;
};

constexpr Architecture kArchitectures[] = {
    {"llama", true, false},        {"qwen2", false, false},
    {"qwen3", false, true},        {"qwen3moe", false, true, false, true},
    {"qwen35", false, true, true}, {"qwen35moe", false, true, true, true},
};

// Far above any real model's, and low enough that products of sizes cannot overflow.
constexpr int kMaxLayers = 4096;
constexpr int kMaxHeads = 4096;
constexpr int kMaxExperts = 1024;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxVocabulary = 1 << 24;
constexpr int kMaxContext = 1 << 30;

const Architecture& find_architecture(const gguf::Metadata& metadata) {
  const auto name = metadata.string("general.architecture");
  if (!name) fail("the file is not a model: it has no general.architecture");
  if (name->starts_with("dflash") || *name == "dspark") {
    fail(
        "DFlash and DSpark drafts are not supported, and this file is one ('{}'); use a model with "
        "an MTP head, such as hf:ProCreations/Ternary-Bonsai-2-27B-MTP or Unsloth's MTP editions "
        "of Qwen3.6, or pass an mtp-*.gguf with -md",
        excerpt(*name));
  }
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

  // For a size that the kernels fix.
  void expect(std::string_view key, int size) const {
    const int value = count(key, kMaxWidth);
    if (value != size) fail("{} is {}, but only {} is supported", name(key), value, size);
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

std::vector<bool> read_recurrent_flags(const gguf::Metadata& metadata, const Keys& keys,
                                       const ModelConfig& config) {
  const std::string key = keys.name("attention.recurrent_layers");
  std::vector<bool> flags;
  if (const gguf::Value* value = metadata.find(key); value == nullptr) {
    const int interval = keys.count("full_attention_interval", kMaxLayers, 4);
    for (int layer = 0; layer < config.layers; ++layer)
      flags.push_back((layer + 1) % interval != 0);
  } else if (const auto* booleans = std::get_if<std::vector<bool>>(value)) {
    flags = *booleans;
  } else {
    const std::vector<int64_t> integers = *metadata.integers(key);
    flags.assign(integers.begin(), integers.end());
  }
  if (std::ssize(flags) != config.layers &&
      std::ssize(flags) != config.layers + config.draft_layers) {
    fail("{} has {} flags for {} layers", key, flags.size(), config.layers);
  }
  flags.resize(config.layers);
  return flags;
}

StateLayout read_delta_net(const Keys& keys) {
  keys.expect("ssm.conv_kernel", kConvolutionTaps);
  keys.expect("ssm.state_size", kDeltaHeadSize);
  const StateLayout layout{keys.count("ssm.group_count", kMaxHeads),
                           keys.count("ssm.time_step_rank", kMaxHeads)};
  keys.expect("ssm.inner_size", layout.value_heads * kDeltaHeadSize);
  if (layout.value_heads % layout.key_heads != 0) {
    fail("{} value heads cannot share {} key heads evenly", layout.value_heads, layout.key_heads);
  }
  return layout;
}

ExpertConfig read_experts(const Keys& keys, const ModelConfig& config) {
  ExpertConfig experts;
  experts.count = keys.count("expert_count", kMaxExperts);
  experts.used = keys.count("expert_used_count", experts.count);
  experts.feed_forward = keys.count("expert_feed_forward_length", kMaxWidth);
  if (config.is_hybrid) {
    experts.shared_feed_forward = keys.count("expert_shared_feed_forward_length", kMaxWidth);
  }
  if (experts.feed_forward % Backend::kUploadRows != 0 ||
      config.width % Backend::kUploadRows != 0) {
    fail("experts of {} by {} are not supported (only multiples of {})", config.width,
         experts.feed_forward, Backend::kUploadRows);
  }
  return experts;
}

void read_layers(const gguf::Metadata& metadata, const Keys& keys, ModelConfig& config) {
  const int blocks = keys.count("block_count", kMaxLayers);
  if (keys.is_nonzero("nextn_predict_layers")) {
    config.draft_layers = keys.count("nextn_predict_layers", blocks - 1);
  }
  config.layers = blocks - config.draft_layers;
  config.is_recurrent.assign(config.layers, false);
  if (!config.is_hybrid) return;
  config.is_recurrent = read_recurrent_flags(metadata, keys, config);
  config.delta_net = read_delta_net(keys);
}

}  // namespace

int ModelConfig::recurrent_layers() const {
  return static_cast<int>(std::count(is_recurrent.begin(), is_recurrent.end(), true));
}

std::optional<int> layer_of_tensor(std::string_view name) {
  constexpr std::string_view kPrefix = "blk.";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  uint16_t layer = 0;
  std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer;
}

bool ModelConfig::is_tensor_of(ModelPart part, std::string_view name) const {
  if (part == ModelPart::kMtpHead) return name.starts_with(mtp_prefix());
  const std::optional<int> layer = layer_of_tensor(name);
  return !layer || *layer < layers || *layer >= layers + draft_layers;
}

std::string ModelConfig::mtp_prefix() const { return fmt::format("blk.{}.", layers); }

ModelConfig ModelConfig::mtp_block(int trunk_vocabulary) const {
  ModelConfig block = *this;
  block.layers = 1;
  block.draft_layers = 0;
  block.is_recurrent = {false};
  block.delta_net = {};
  block.vocabulary = trunk_vocabulary;
  return block;
}

bool is_only_mtp_head(const gguf::File& file, const ModelConfig& config) {
  return config.draft_layers > 0 && file.find_tensor("blk.0.attn_norm.weight") == nullptr;
}

void check_architecture(const gguf::Metadata& metadata) { find_architecture(metadata); }

ModelConfig read_model_config(const gguf::File& file) {
  const Architecture& architecture = find_architecture(file.metadata());
  const Keys keys(file.metadata(), architecture.name);

  ModelConfig config;
  config.architecture = architecture.name;
  config.is_hybrid = architecture.is_hybrid;
  read_layers(file.metadata(), keys, config);
  config.width = keys.count("embedding_length", kMaxWidth);
  if (architecture.has_experts) {
    config.experts = read_experts(keys, config);
  } else if (keys.is_nonzero("expert_count")) {
    fail("a mixture of experts is not supported in the architecture '{}'", architecture.name);
  } else {
    config.feed_forward = keys.count("feed_forward_length", kMaxWidth);
  }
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
