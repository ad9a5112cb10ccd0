#include "engine/commands/bench/synthetic_shapes.h"

#include <random>
#include <set>
#include <utility>

#include "engine/architectures/model_spec.h"
#include "engine/base/error.h"

namespace ternd::bench {
namespace {

constexpr Shape kShapes[] = {
    {"bonsai2-27b", "qwen35", 64, 5120, 17408, 24, 4, 256, 248320, 16, 48, 0, 0, true},
    {"qwen36-35b-a3b", "qwen35moe", 40, 2048, 512, 16, 2, 256, 248320, 16, 32, 256, 8},
    {"qwen35-0.8b", "qwen35", 24, 1024, 3584, 8, 2, 256, 248320, 16, 16},
    {"gemma4-26b-a4b", "gemma4", 30, 2816, 704, 16, 8, 256, 262144, 0, 0, 128, 8, false, 1024, 2,
     2112},
    {"gpt-oss-20b", "gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088, 0, 0, 32, 4, false, 128},
    {"llama2-7b", "llama", 32, 4096, 11008, 32, 32, 128, 32000},
    {"qwen2-7b", "qwen2", 28, 3584, 18944, 28, 4, 128, 152064},
    {"qwen3-0.6b", "qwen3", 28, 1024, 3072, 16, 8, 128, 151936},
};

constexpr int kQwen35RopeDimensions = 64;
constexpr int kContext = 262144;
constexpr uint32_t kRotationBlock = 1024;

void declare_rotation(const Shape& shape, gguf::Metadata& metadata) {
  std::vector<std::string> names;
  std::set<int32_t> widths;
  for (const TensorSpec& tensor : describe_model(metadata, shape.vocabulary).tensors) {
    if (tensor.kind() != TensorKind::kProjection && tensor.kind() != TensorKind::kExperts) continue;
    names.push_back(tensor.gguf_name);
    widths.insert(static_cast<int32_t>(tensor.shape[0]));
  }
  std::mt19937 random;
  std::vector<int32_t> signs;
  for (const int32_t width : widths) {
    for (int i = 0; i < width; ++i) signs.push_back(random() % 2 == 0 ? 1 : -1);
  }
  const std::string prefix = "prism.hadamard.";
  metadata.set(prefix + "version", uint32_t{1});
  metadata.set(prefix + "block_size", kRotationBlock);
  metadata.set(prefix + "transform", std::string("normalized-sylvester-walsh-hadamard"));
  metadata.set(prefix + "axis", std::string("input-last-dimension"));
  metadata.set(prefix + "sign_mode", std::string("explicit"));
  metadata.set(prefix + "weight_names", std::move(names));
  metadata.set(prefix + "sign_widths", std::vector<int32_t>(widths.begin(), widths.end()));
  metadata.set(prefix + "sign_values", std::move(signs));
  metadata.set(prefix + "inverse_weight_names", std::vector{gguf_name(TensorRole::kEmbedding)});
  metadata.set(prefix + "gdn_v_grouped", true);
}

void declare_gemma4(const Shape& shape, gguf::Metadata& metadata) {
  constexpr int kPeriod = 6;
  std::vector<bool> slides;
  std::vector<int32_t> kv_heads;
  for (int layer = 1; layer <= shape.layers; ++layer) {
    slides.push_back(layer % kPeriod != 0);
    kv_heads.push_back(slides.back() ? shape.kv_heads : shape.full_kv_heads);
  }
  metadata.set("gemma4.attention.sliding_window_pattern", std::move(slides));
  metadata.set("gemma4.attention.head_count_kv", std::move(kv_heads));
  metadata.set("gemma4.attention.key_length", 2 * shape.head_size);
  metadata.set("gemma4.attention.key_length_swa", shape.head_size);
  metadata.set("gemma4.feed_forward_length", shape.dense_feed_forward);
  metadata.set("gemma4.final_logit_softcapping", 30.0F);
}

}  // namespace

const Shape& find_shape(std::string_view name) {
  std::string choices;
  for (const Shape& shape : kShapes) {
    if (shape.name == name) return shape;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", shape.name);
  }
  fail("there is no shape '{}'; the shapes are {}", name, choices);
}

gguf::Metadata describe(const Shape& shape) {
  gguf::Metadata metadata;
  metadata.set("general.architecture", std::string(shape.architecture));
  const auto set = [&](std::string_view key, auto value) {
    metadata.set(fmt::format("{}.{}", shape.architecture, key), value);
  };
  set("block_count", shape.layers);
  set("context_length", kContext);
  set("embedding_length", shape.width);
  set(shape.experts > 0 ? "expert_feed_forward_length" : "feed_forward_length", shape.feed_forward);
  set("attention.head_count", shape.heads);
  set("attention.head_count_kv", shape.kv_heads);
  set("attention.key_length", shape.head_size);
  set("attention.layer_norm_rms_epsilon", 1e-6F);
  if (shape.delta_value_heads > 0) {
    set("rope.dimension_count", kQwen35RopeDimensions);
    set("ssm.conv_kernel", kConvolutionTaps);
    set("ssm.state_size", kDeltaHeadSize);
    set("ssm.group_count", shape.delta_key_heads);
    set("ssm.time_step_rank", shape.delta_value_heads);
    set("ssm.inner_size", shape.delta_value_heads * kDeltaHeadSize);
  }
  if (shape.experts > 0) {
    set("expert_count", shape.experts);
    set("expert_used_count", shape.experts_used);
    set("expert_shared_feed_forward_length", shape.feed_forward);
  }
  if (shape.window > 0) set("attention.sliding_window", shape.window);
  if (shape.full_kv_heads > 0) declare_gemma4(shape, metadata);
  if (shape.is_rotated) declare_rotation(shape, metadata);
  return metadata;
}

}  // namespace ternd::bench
