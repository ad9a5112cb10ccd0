#include "tests/support/faulty_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>

#include "engine/architectures/model_spec.h"
#include "kernels/check.h"

namespace ternd::test {
namespace {

constexpr int kFaultyPairs = 4;
constexpr float kOutlierGain = 20;
constexpr float kBiasToKeyNorm = 8;
constexpr float kKeyDeviation = 1.3F;  // of a tiny model
constexpr double kMidSpeed = 0.1;      // radians a token

class FaultyCopy {
 public:
  explicit FaultyCopy(const gguf::File& model)
      : model_(model), spec_(read_model_spec(model)), tensors_(model.tensors()) {
    TERND_CHECK(!spec_.rope.pairs_adjacent);
  }

  gguf::File build(KeyFault fault) && {
    const int pairs = spec_.rope.dimensions / 2;
    const auto mid_speed_pair =
        static_cast<int>(pairs * -std::log(kMidSpeed) / std::log(spec_.rope.base));
    for (int layer = 0; layer < spec_.layer_count(); ++layer) {
      if (!spec_.layers[layer].attention()) continue;
      attention_ = *spec_.layers[layer].attention();
      const std::string prefix = fmt::format("blk.{}.attn_", layer);
      if (fault == KeyFault::kOutliers) {
        const std::vector<int> channels = channels_of_pairs(1, pairs / kFaultyPairs);
        scale_channels(prefix + "k", channels, kOutlierGain);
        scale_channels(prefix + "q", channels, 1 / kOutlierGain);
      } else {
        const int first = fault == KeyFault::kSlowBias ? pairs - kFaultyPairs : mid_speed_pair;
        add_bias(prefix + "k", channels_of_pairs(first, 1));
      }
    }
    return gguf::File::from_memory(model_.metadata(), std::move(tensors_), storage_);
  }

 private:
  std::vector<int> channels_of_pairs(int first, int stride) const {
    std::vector<int> channels;
    for (int i = 0; i < kFaultyPairs; ++i) {
      channels.push_back(first + i * stride);
      channels.push_back(first + i * stride + spec_.rope.dimensions / 2);
    }
    return channels;
  }

  // The tensor's values, to be changed. One that the model lacks is added as `size` zeros.
  std::span<float> edit(const std::string& name, int64_t size = 0) {
    auto tensor = std::ranges::find(tensors_, name, &gguf::Tensor::name);
    std::vector<float>& values = storage_->emplace_back(size);
    if (tensor == tensors_.end()) {
      tensor = tensors_.insert(tensor, {name, WeightType::kF32, {size}});
    } else {
      TERND_CHECK(tensor->type == WeightType::kF32);
      values.resize(tensor->data.size() / sizeof(float));
      std::memcpy(values.data(), tensor->data.data(), tensor->data.size());
    }
    tensor->data = std::as_bytes(std::span(values));
    return values;
  }

  void scale_channels(const std::string& name, std::span<const int> channels, float factor) {
    const auto scale_rows = [&](std::span<float> values, size_t row_length) {
      for (size_t i = 0; i < values.size(); ++i) {
        const auto channel = static_cast<int>(i / row_length % attention_.head_size);
        if (std::ranges::count(channels, channel) > 0) values[i] *= factor;
      }
    };
    if (attention_.has_head_norms) return scale_rows(edit(name + "_norm.weight"), 1);
    scale_rows(edit(name + ".weight"), spec_.width);
    scale_rows(edit(name + ".bias"), 1);
  }

  void add_bias(const std::string& name, std::span<const int> channels) {
    const float size = kBiasToKeyNorm * kKeyDeviation *
                       std::sqrt(static_cast<float>(attention_.head_size) / (2 * kFaultyPairs));
    const std::span<float> bias = edit(name + ".bias", attention_.kv_width());
    for (int head = 0; head < attention_.kv_heads; ++head) {
      for (const int channel : channels) bias[head * attention_.head_size + channel] += size;
    }
    if (!attention_.has_head_norms) return;
    // The bias now makes up most of the norm, which would shrink the other channels.
    for (float& gain : edit(name + "_norm.weight")) gain *= std::hypot(kBiasToKeyNorm, 1.0F);
  }

  const gguf::File& model_;
  const ModelSpec spec_;
  AttentionSpec attention_;  // of the layer that is being changed
  std::vector<gguf::Tensor> tensors_;
  std::shared_ptr<std::deque<std::vector<float>>> storage_ =
      std::make_shared<std::deque<std::vector<float>>>();
};

}  // namespace

gguf::File with_key_fault(const gguf::File& model, KeyFault fault) {
  return FaultyCopy(model).build(fault);
}

}  // namespace ternd::test
