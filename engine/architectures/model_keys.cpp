#include "engine/architectures/model_keys.h"

#include <cmath>

#include "engine/base/error.h"
#include "kernels/backend.h"

namespace ternd {
namespace {

bool is_list(const gguf::Value* value) {
  return value != nullptr &&
         std::visit([]<typename Held>(const Held&) { return gguf::kIsArray<Held>; }, *value);
}

}  // namespace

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

std::vector<int> ModelKeys::layer_counts(std::string_view key, int most) const {
  std::vector<int> counts;
  if (!is_list(metadata_.find(name(key)))) {
    counts.assign(layers(), count(key, most));
    return counts;
  }
  const std::vector<int64_t> values = *metadata_.integers(name(key));
  if (std::ssize(values) != layers()) {
    fail("{} has {} values for {} layers", name(key), values.size(), layers());
  }
  for (const int64_t value : values) {
    if (value < 1 || value > most) fail("{} holds {}, outside 1 to {}", name(key), value, most);
    counts.push_back(static_cast<int>(value));
  }
  return counts;
}

std::vector<bool> ModelKeys::layer_flags(std::string_view key) const {
  const gguf::Value* value = metadata_.find(name(key));
  if (value == nullptr) fail("the model lacks the key {}", name(key));
  std::vector<bool> flags;
  if (const auto* booleans = std::get_if<std::vector<bool>>(value)) {
    flags = *booleans;
  } else {
    const std::vector<int64_t> integers = *metadata_.integers(name(key));
    flags.assign(integers.begin(), integers.end());
  }
  if (std::ssize(flags) != layers() && std::ssize(flags) != layers() + mtp_blocks()) {
    fail("{} has {} flags for {} layers", name(key), flags.size(), layers());
  }
  flags.resize(layers());
  return flags;
}

std::vector<int> ModelKeys::windows(std::optional<int> period) const {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  std::vector<int> windows(layers(), count("attention.sliding_window", kMaxContext));
  if (!period || is_list(metadata_.find(name(kPattern)))) {
    const std::vector<bool> slides = layer_flags(kPattern);
    for (size_t layer = 0; layer < slides.size(); ++layer) {
      if (!slides[layer]) windows[layer] = 0;
    }
    return windows;
  }
  const int step = count(kPattern, kMaxLayers, period);
  for (int layer = step - 1; layer < std::ssize(windows); layer += step) windows[layer] = 0;
  return windows;
}

AttentionSpec ModelKeys::attention() const {
  const int heads = count("attention.head_count", kMaxHeads);
  return attention(count("attention.head_count_kv", heads, heads), "");
}

AttentionSpec ModelKeys::attention(int kv_heads, std::string_view suffix) const {
  const int heads = count("attention.head_count", kMaxHeads);
  if (heads % kv_heads != 0) {
    fail("{} query heads cannot share {} key heads evenly", heads, kv_heads);
  }
  const int head_size =
      count(fmt::format("attention.key_length{}", suffix), kMaxWidth, width() / heads);
  if (!is_head_size(head_size)) {
    fail("the head size {} is not supported (only multiples of {} up to {}, and {})", head_size,
         kHeadSizeMultiple, kMaxOrdinaryHeadSize, kMaxHeadSize);
  }
  if (count(fmt::format("attention.value_length{}", suffix), kMaxWidth, head_size) != head_size) {
    fail("keys and values of different lengths are not supported");
  }
  return {heads, kv_heads, head_size};
}

RopeConfig ModelKeys::unscaled_rope(int head_size, std::string_view suffix) const {
  const std::string dimensions = fmt::format("rope.dimension_count{}", suffix);
  const std::string base = fmt::format("rope.freq_base{}", suffix);
  RopeConfig rope;
  rope.dimensions = count(dimensions, head_size, head_size);
  if (rope.dimensions % 2 != 0) fail("{} is odd", name(dimensions));
  rope.base = positive(base, rope.base);
  if (rope.base <= 1) fail("{} is {}, not above 1", name(base), rope.base);
  return rope;
}

RopeConfig ModelKeys::rope(const AttentionSpec& attention) const {
  RopeConfig rope = unscaled_rope(attention.head_size, "");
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

float ModelKeys::logit_cap() const {
  constexpr std::string_view kKey = "final_logit_softcapping";
  return is_nonzero(kKey) ? static_cast<float>(positive(kKey)) : 0;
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
