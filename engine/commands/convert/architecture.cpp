#include "engine/commands/convert/architecture.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "kernels/kv_layout.h"

namespace ternd::convert {
namespace {

constexpr int64_t kMaxSize = 1 << 22;
constexpr int64_t kMaxHeads = 1 << 12;  // and the largest head
constexpr int64_t kMaxLayers = 1 << 12;
constexpr int64_t kMaxContext = 1 << 30;
constexpr double kMaxFactor = 1e6;

constexpr Architecture kArchitectures[] = {
    {.name = "llama", .pairs_adjacent = true},
    {.name = "qwen2", .has_qkv_biases = true},
    {.name = "qwen3", .has_head_norms = true, .default_head_size = 128},
};

// Sets keys under an architecture's prefix, with the types that GGUF gives them.
class ArchitectureKeys {
 public:
  ArchitectureKeys(std::string_view name, gguf::Metadata& metadata)
      : name_(name), metadata_(metadata) {}

  void count(std::string_view key, int64_t value) { set(key, static_cast<uint32_t>(value)); }
  void real(std::string_view key, double value) { set(key, static_cast<float>(value)); }
  void text(std::string_view key, std::string_view value) { set(key, std::string(value)); }

 private:
  void set(std::string_view key, gguf::Value value) {
    metadata_.set(fmt::format("{}.{}", name_, key), std::move(value));
  }

  std::string_view name_;
  gguf::Metadata& metadata_;
};

Architecture find_architecture(const Json& model_type) {
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == model_type.string()) return architecture;
  }
  model_type.refuse(fmt::format("is {}; only llama, qwen2 and qwen3 can be converted",
                                quote(model_type.string())));
}

void refuse_unsupported_settings(const Json& config, const Architecture& architecture) {
  if (const Json quantization = config["quantization_config"]; quantization.exists()) {
    quantization.refuse("is set; convert the model's unquantized edition");
  }
  if (const Json activation = config["hidden_act"]; activation.string_or("silu") != "silu") {
    activation.refuse(fmt::format("is {}; only silu is supported", quote(activation.string())));
  }
  for (const std::string_view key : {"attention_bias", "mlp_bias", "use_sliding_window"}) {
    if (key == "attention_bias" && architecture.has_qkv_biases) continue;
    if (config[key].boolean_or(false)) config[key].refuse("is true, which is not supported");
  }
}

ModelShape read_shape(const Json& config) {
  ModelShape shape{.architecture = find_architecture(config["model_type"])};
  refuse_unsupported_settings(config, shape.architecture);
  shape.layers = config["num_hidden_layers"].integer(1, kMaxLayers);
  shape.width = config["hidden_size"].integer(1, kMaxSize);
  shape.feed_forward = config["intermediate_size"].integer(1, kMaxSize);
  shape.vocabulary = config["vocab_size"].integer(1, kMaxSize);
  shape.tied_head = config["tie_word_embeddings"].boolean_or(false);
  shape.heads = config["num_attention_heads"].integer(1, kMaxHeads);

  const Json kv_heads = config["num_key_value_heads"];
  shape.kv_heads = kv_heads.exists() ? kv_heads.integer(1, shape.heads) : shape.heads;
  if (shape.heads % shape.kv_heads != 0) kv_heads.refuse("must divide num_attention_heads");

  const Json head_size = config["head_dim"];
  shape.head_size =
      head_size.exists() ? head_size.integer(2, kMaxHeads) : shape.architecture.default_head_size;
  if (shape.head_size == 0) shape.head_size = shape.width / shape.heads;
  if (shape.head_size == 0 || shape.head_size % kHeadSizeMultiple != 0 ||
      shape.head_size > kMaxHeadSize) {
    head_size.refuse(fmt::format("comes to {}, but ternd runs only multiples of {} up to {}",
                                 shape.head_size, kHeadSizeMultiple, kMaxHeadSize));
  }
  return shape;
}

// Llama 3 slows its low frequencies by `factor`, keeps the high ones, and blends those between.
std::vector<float> llama3_divisors(const Json& rope, double base, int64_t head_size) {
  const double factor = rope["factor"].real(1, kMaxFactor);
  const double low = rope["low_freq_factor"].real(0, kMaxFactor);
  const double high = rope["high_freq_factor"].real(low, kMaxFactor);
  const double context = rope["original_max_position_embeddings"].real(1, kMaxContext);
  std::vector<float> divisors;
  for (int64_t i = 0; i < head_size; i += 2) {
    const double frequency = std::pow(base, -static_cast<double>(i) / head_size);
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

void convert_yarn(const Json& rope, int64_t context, ArchitectureKeys& keys) {
  if (rope["mscale"].exists()) rope["mscale"].refuse("is not supported");
  if (!rope["truncate"].boolean_or(true)) rope["truncate"].refuse("must be true");
  const double factor = rope["factor"].real(1, kMaxFactor);
  const Json given = rope["original_max_position_embeddings"];
  const int64_t original = given.exists() ? given.integer(1, kMaxContext) : context;
  keys.text("rope.scaling.type", "yarn");
  keys.real("rope.scaling.factor", factor);
  keys.count("rope.scaling.original_context_length", original);
  // Qwen tells its users to add YaRN to config.json, and to leave the context there as it is.
  keys.count("context_length",
             std::clamp<int64_t>(std::llround(original * factor), context, kMaxContext));
  for (const char* beta : {"beta_fast", "beta_slow"}) {
    if (!rope[beta].exists()) continue;
    keys.real(fmt::format("rope.scaling.yarn_{}", beta), rope[beta].real(1e-6, kMaxFactor));
  }
  // In config.json this replaces YaRN's own factor; in GGUF it multiplies that.
  if (const Json attention = rope["attention_factor"]; attention.exists()) {
    keys.real("rope.scaling.attn_factor",
              attention.real(1e-6, kMaxFactor) / (1 + 0.1 * std::log(factor)));
  }
}

void convert_positions(const Json& config, ModelShape& shape, ArchitectureKeys& keys) {
  // Transformers 5 gathers in `rope_parameters` what earlier versions spread over three keys.
  const Json rope = config["rope_scaling"].or_else(config["rope_parameters"]);
  const auto setting = [&](std::string_view key) {
    return rope[key].or_else(config[key]).or_else(config["rope_parameters"][key]);
  };
  if (const Json part = setting("partial_rotary_factor"); part.exists() && part.real(0, 1) != 1) {
    part.refuse("is below 1, which is not supported");
  }
  const Json theta = setting("rope_theta");
  const double base = theta.exists() ? theta.real(2, 1e30) : 10000;
  const int64_t context = config["max_position_embeddings"].integer(1, kMaxContext);
  keys.count("context_length", context);
  keys.count("rope.dimension_count", shape.head_size);
  keys.real("rope.freq_base", base);

  const Json type = rope["rope_type"].or_else(rope["type"]);
  const std::string_view scaling = type.string_or("default");
  if (scaling == "linear") {
    keys.text("rope.scaling.type", scaling);
    keys.real("rope.scaling.factor", rope["factor"].real(1, kMaxFactor));
  } else if (scaling == "yarn") {
    convert_yarn(rope, context, keys);
  } else if (scaling == "llama3" && shape.architecture.name == "llama") {
    shape.rope_divisors = llama3_divisors(rope, base, shape.head_size);
  } else if (scaling != "default") {
    type.refuse(fmt::format("is {}; only linear, yarn and, for llama, llama3 are supported",
                            quote(scaling)));
  }
}

}  // namespace

ModelShape convert_config(const Json& config, gguf::Metadata& metadata) {
  ModelShape shape = read_shape(config);
  metadata.set("general.architecture", std::string(shape.architecture.name));
  ArchitectureKeys keys(shape.architecture.name, metadata);
  keys.count("block_count", shape.layers);
  keys.count("embedding_length", shape.width);
  keys.count("feed_forward_length", shape.feed_forward);
  keys.count("vocab_size", shape.vocabulary);
  keys.count("attention.head_count", shape.heads);
  keys.count("attention.head_count_kv", shape.kv_heads);
  keys.count("attention.key_length", shape.head_size);
  keys.count("attention.value_length", shape.head_size);
  const Json epsilon = config["rms_norm_eps"];
  keys.real("attention.layer_norm_rms_epsilon", epsilon.exists() ? epsilon.real(0, 1) : 1e-6);
  convert_positions(config, shape, keys);
  return shape;
}

}  // namespace ternd::convert
