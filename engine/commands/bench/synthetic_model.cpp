#include "engine/commands/bench/synthetic_model.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <tuple>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "engine/load/device_choice.h"
#include "kernels/reference/blocks.h"

namespace ternd::bench {
namespace {

constexpr std::string_view kMixedType = "q4_k_m";

// A pool repeats after this many blocks. It is prime, so that rows do not line up with the period.
constexpr int64_t kPeriodBlocks = 65521;
constexpr int64_t kBlocksBetweenTensors = 977;

// Inputs this small keep SiLU nearly linear. Its positive mean would otherwise build up a direction
// that all tokens share, and they would all choose the same experts.
constexpr float kLayerGain = 0.05F;

// MXFP4's scale is one byte, a power of two.
constexpr int kExponentBias = 128;

std::optional<WeightType> find_type(std::string_view name) {
  if (name == kMixedType) return std::nullopt;
  std::string choices(kMixedType);
  for (const WeightFormat& format : kWeightFormats) {
    if (lower_case(format.name) == name) return format.type;
    choices += ", " + lower_case(format.name);
  }
  fail("there is no type '{}'; the types are {}", name, choices);
}

bool is_matrix(const TensorSpec& tensor) { return tensor.kind() != TensorKind::kVector; }

WeightType type_of(const SyntheticSpec& spec, const TensorSpec& tensor) {
  if (!is_matrix(tensor)) return WeightType::kF32;
  if (tensor.kind() == TensorKind::kSmallMatrix) {
    return spec.shape.is_rotated ? WeightType::kBF16 : WeightType::kF32;
  }
  const auto is = [&](const char* part) {
    return tensor.gguf_name.find(part) != std::string::npos;
  };
  const bool is_wide = tensor.role == TensorRole::kOutput ||
                       ((is("attn_v") || is("ffn_down")) && tensor.layer % 2 == 0);
  const WeightType type = spec.type.value_or(is_wide ? WeightType::kQ6_K : WeightType::kQ4_K);
  if (tensor.shape[0] % weight_format(type).block_weights == 0) return type;
  // As in published files, rows that are not whole blocks take a type with short blocks.
  return type == WeightType::kQ6_K ? WeightType::kQ8_0 : WeightType::kQ5_0;
}

float random_value(const TensorSpec& tensor, std::mt19937& random) {
  using Uniform = std::uniform_real_distribution<float>;
  using enum TensorRole;
  const TensorRole role = tensor.role;
  if (tensor.is_bias || role == kDecayBiases) return kLayerGain * Uniform(-0.1F, 0.1F)(random);
  if (role == kDecayRates) return -std::exp(Uniform(-5, 0)(random));
  if (role == kConvolution) return Uniform(-0.8F, 0.8F)(random);
  const bool is_of_a_layer = role == kMixerNorm || role == kFeedForwardNorm ||
                             role == kMixerPostNorm || role == kFeedForwardPostNorm;
  const float gain = is_of_a_layer ? kLayerGain : 1;
  return gain * Uniform(0.7F, 1.3F)(random);
}

template <typename Value>
void store(std::byte* bytes, Value value) {
  std::memcpy(bytes, &value, sizeof value);
}

// A floating-point block is one weight, which is its own scale.
void set_scale(const WeightFormat& format, float scale, std::byte* block) {
  switch (format.type) {
    case WeightType::kF32: return store(block, scale);
    case WeightType::kF16: return store(block, float_to_half(scale));
    case WeightType::kBF16: return store<BFloat16>(block, std::bit_cast<uint32_t>(scale) >> 16);
    case WeightType::kMXFP4:
      return store<uint8_t>(block, kExponentBias + std::lround(std::log2(std::abs(scale))));
    default: break;
  }
  reference::store_factors(format.type, float_to_half(scale), float_to_half(scale), block);
}

// Random signs centre the weights whatever the codes' mean.
void set_scales(const WeightFormat& format, float scale, std::span<std::byte> blocks) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> jitter(0.7F, 1.3F);
  for (size_t at = 0; at < blocks.size(); at += format.block_bytes) {
    const float size = scale * jitter(random);
    set_scale(format, random() % 2 == 0 ? size : -size, &blocks[at]);
  }
}

float deviation_of(const WeightFormat& format, std::span<const std::byte> blocks) {
  std::vector<float> weights(blocks.size() / format.block_bytes * format.block_weights);
  reference::dequantize(format.type, blocks.data(), weights);
  const double squares = std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
  return static_cast<float>(std::sqrt(squares / static_cast<double>(weights.size())));
}

// The memory that the tensors' data points into.
struct Storage {
  struct Pool {
    int64_t size_bytes = 0;
    std::unique_ptr<std::byte[]> bytes;
  };

  std::map<WeightType, Pool> pools;
  std::vector<std::vector<float>> vectors;

  void make_room(const TensorSpec& tensor, WeightType type) {
    if (!is_matrix(tensor)) return;
    const WeightFormat& format = weight_format(type);
    const int64_t bytes = format.row_bytes(tensor.elements()) + kPeriodBlocks * format.block_bytes;
    pools[type].size_bytes = std::max(pools[type].size_bytes, bytes);
  }

  // Each matrix starts at its own place in the pool's period.
  std::span<const std::byte> place(const TensorSpec& tensor, WeightType type, int index) {
    if (!is_matrix(tensor)) {
      std::mt19937 random(index);
      std::vector<float>& values = vectors.emplace_back(tensor.elements());
      for (float& value : values) value = random_value(tensor, random);
      return std::as_bytes(std::span(values));
    }
    const WeightFormat& format = weight_format(type);
    const int64_t first_block = index * kBlocksBetweenTensors % kPeriodBlocks;
    return {&pools.at(type).bytes[first_block * format.block_bytes],
            static_cast<size_t>(format.row_bytes(tensor.elements()))};
  }
};

}  // namespace

SyntheticSpec parse_synthetic_spec(std::string_view text) {
  const std::string lower = lower_case(text);
  const size_t colon = lower.find(':');
  const Shape& shape = find_shape(lower.substr(0, colon));
  return {shape, find_type(colon == std::string::npos ? "" : lower.substr(colon + 1))};
}

void fill_with_random_blocks(WeightType type, float deviation, std::span<std::byte> blocks) {
  const WeightFormat& format = weight_format(type);
  const auto first_blocks = [&](int64_t count) {
    return blocks.first(std::min<size_t>(blocks.size(), count * format.block_bytes));
  };
  const std::span<std::byte> period = first_blocks(kPeriodBlocks);
  std::mt19937 random;
  for (std::byte& byte : period) byte = static_cast<std::byte>(random());

  const std::span<std::byte> sample = first_blocks(1024);
  set_scales(format, 1, sample);
  set_scales(format, deviation / deviation_of(format, sample), period);
  for (size_t at = period.size(); at < blocks.size(); at += period.size()) {
    std::memcpy(&blocks[at], period.data(), std::min(period.size(), blocks.size() - at));
  }
}

gguf::File make_synthetic_model(const SyntheticSpec& spec,
                                const std::optional<MemoryOptions>& options,
                                int64_t available_bytes) {
  gguf::Metadata metadata = describe(spec.shape);
  ModelSpec model = describe_model(metadata, spec.shape.vocabulary);
  // A tensor's index seeds its values, so the order may not depend on how they were listed.
  std::ranges::sort(model.tensors, {}, [](const TensorSpec& tensor) {
    return std::tuple(tensor.layer, tensor.role, tensor.is_bias);
  });
  const auto storage = std::make_shared<Storage>();
  for (const TensorSpec& tensor : model.tensors) storage->make_room(tensor, type_of(spec, tensor));
  for (auto& [type, pool] : storage->pools) {
    available_bytes -= pool.size_bytes;
    if (available_bytes < 0)
      fail("the model does not fit in memory: one tensor alone is too large");
    pool.bytes = std::make_unique_for_overwrite<std::byte[]>(pool.size_bytes);
  }

  std::vector<gguf::Tensor> tensors;
  for (const TensorSpec& tensor : model.tensors) {
    const WeightType type = type_of(spec, tensor);
    const auto data = storage->place(tensor, type, static_cast<int>(tensors.size()));
    tensors.push_back({tensor.gguf_name, type, tensor.shape, data});
  }
  gguf::File file = gguf::File::from_memory(std::move(metadata), std::move(tensors), storage);
  if (options) {
    const DeviceMemory cpu{cpu_device().info, available_bytes};
    const auto layout = DeviceLayout::on_one_device(model.layer_count(), cpu.info.step_tokens);
    plan_memory(memory_needs(file, model, *options, layout), model.context, *options, {&cpu, 1});
  }

  // A product then keeps about the size of its normalised input.
  const float deviation = 1 / std::sqrt(static_cast<float>(spec.shape.width));
  for (const auto& [type, pool] : storage->pools) {
    fill_with_random_blocks(type, deviation, std::span(pool.bytes.get(), pool.size_bytes));
  }
  return file;
}

}  // namespace ternd::bench
