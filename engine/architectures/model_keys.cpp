#include "engine/architectures/model_keys.h"

#include <cmath>

#include "engine/base/error.h"
#include "kernels/backend.h"

namespace ternd {

std::string ModelKeys::name(std::string_view key) const {
  return fmt::format("{}.{}", architecture_, key);
}

int ModelKeys::count(std::string_view key, int most, std::optional<int> fallback) const {
  if (!fallback && !metadata_.find(name(key))) fail("the model lacks the key {}", name(key));
  const int64_t value = metadata_.integer(name(key)).value_or(fallback.value_or(0));
  if (value < 1 || value > most) fail("{} is {}, outside 1 to {}", name(key), value, most);
  return static_cast<int>(value);
}

double ModelKeys::positive(std::string_view key, std::optional<double> fallback) const {
  if (!fallback && !metadata_.find(name(key))) fail("the model lacks the key {}", name(key));
  const double value = metadata_.real(name(key)).value_or(fallback.value_or(0));
  if (!std::isfinite(value) || value <= 0) fail("{} is {}, not positive", name(key), value);
  return value;
}

void ModelKeys::expect(std::string_view key, int size) const {
  const int value = count(key, kMaxWidth);
  if (value != size) fail("{} is {}, but only {} is supported", name(key), value, size);
}

int ModelKeys::mtp_blocks() const {
  const int blocks = count("block_count", kMaxLayers);
  return is_nonzero("nextn_predict_layers") ? count("nextn_predict_layers", blocks - 1) : 0;
}

AttentionSpec ModelKeys::attention() const {
  const int heads = count("attention.head_count", kMaxHeads);
  const int kv_heads = count("attention.head_count_kv", heads, heads);
  if (heads % kv_heads != 0) {
    fail("{} query heads cannot share {} key heads evenly", heads, kv_heads);
  }
  const int head_size = count("attention.key_length", kMaxWidth, width() / heads);
  if (!is_head_size(head_size)) {
    fail("the head size {} is not supported (only multiples of {} up to {}, and {})", head_size,
         kHeadSizeMultiple, kMaxOrdinaryHeadSize, kMaxHeadSize);
  }
  if (count("attention.value_length", kMaxWidth, head_size) != head_size) {
    fail("keys and values of different lengths are not supported");
  }
  return {heads, kv_heads, head_size};
}

RopeConfig ModelKeys::rope(const AttentionSpec& attention) const {
  RopeConfig rope;
  rope.dimensions = count("rope.dimension_count", attention.head_size, attention.head_size);
  if (rope.dimensions % 2 != 0) fail("{} is odd", name("rope.dimension_count"));
  rope.base = positive("rope.freq_base", rope.base);
  if (rope.base <= 1) fail("{} is {}, not above 1", name("rope.freq_base"), rope.base);
  rope.attention_factor = positive("rope.scaling.attn_factor", 1);

  const std::string type = metadata_.string(name("rope.scaling.type")).value_or("linear");
  if (type == "none") return rope;
  if (type != "linear" && type != "yarn") {
    fail("the RoPE scaling '{}' is not supported (only linear, yarn)", type);
  }
  for (const std::string_view key : {"rope.scale_linear", "rope.scaling.factor"}) {
    if (is_nonzero(key)) rope.scaling_factor = positive(key);
  }
  rope.yarn = type == "yarn";
  if (rope.yarn) {
    constexpr std::string_view kOriginal = "rope.scaling.original_context_length";
    rope.original_context = is_nonzero(kOriginal) ? count(kOriginal, kMaxContext) : context();
    rope.yarn_beta_fast = positive("rope.scaling.yarn_beta_fast", rope.yarn_beta_fast);
    rope.yarn_beta_slow = positive("rope.scaling.yarn_beta_slow", rope.yarn_beta_slow);
  }
  return rope;
}

FeedForwardSpec ModelKeys::dense_network() const {
  if (is_nonzero("expert_count")) {
    fail("a mixture of experts is not supported in the architecture '{}'", architecture_);
  }
  return {.width = count("feed_forward_length", kMaxWidth)};
}

FeedForwardSpec ModelKeys::routed_experts() const {
  constexpr int kMaxExperts = 1024;
  ExpertsSpec experts{.count = count("expert_count", kMaxExperts)};
  experts.used = count("expert_used_count", experts.count);
  experts.width = count("expert_feed_forward_length", kMaxWidth);
  if (experts.width % Backend::kUploadRows != 0 || width() % Backend::kUploadRows != 0) {
    fail("experts of {} by {} are not supported (only multiples of {})", width(), experts.width,
         Backend::kUploadRows);
  }
  return {.experts = experts};
}

}  // namespace ternd
