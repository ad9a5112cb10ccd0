#include "engine/model/weights.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "engine/base/error.h"
#include "engine/model/expert_cache.h"
#include "engine/model/row_allocator.h"
#include "kernels/reference/blocks.h"

namespace ternd {
namespace {

class WeightLoader {
 public:
  WeightLoader(const gguf::File& file, const ModelSpec& model, const Backends& backends,
               const DeviceLayout& layout, const std::function<void(double)>& on_progress)
      : file_(file),
        model_(model),
        backends_(backends),
        layout_(layout),
        on_progress_(on_progress) {
    for (const TensorSpec& spec : layout.tensors_of(model))
      total_bytes_ += std::ssize(stored(spec).data);
  }

  Weights load(const WeightsByRole& borrowed) {
    weights_ = {borrowed, std::vector<WeightsByRole>(model_.layers.size())};
    for (const Stage& stage : layout_.stages) add_expert_cache(stage);
    for (const TensorSpec& spec : layout_.tensors_of(model_)) {
      spec.kind() == TensorKind::kVector ? load_vector(spec) : load_matrix(spec);
    }
    for (const auto& cache : weights_.expert_caches) cache->fill_slots();
    weights_.rope_frequencies = rope_frequencies(model_.rope, rope_divisors_);
    if (model_.window_rope) {
      weights_.window_rope_frequencies = rope_frequencies(*model_.window_rope, {});
    }
    if (weights_.outer[TensorRole::kOutput].matrix.rows == 0)
      weights_.outer[TensorRole::kOutput] = weights_.outer[TensorRole::kEmbedding];
    return weights_;
  }

 private:
  const gguf::Tensor& stored(const TensorSpec& spec) const {
    return *file_.find_tensor(spec.gguf_name);
  }
  Backend& device_of(const TensorSpec& spec) const { return *backends_[layout_.device_of(spec)]; }

  void add_expert_cache(const Stage& stage) {
    const ExpertCachePlan plan = plan_expert_cache(file_, model_, stage);
    if (plan.layers.empty()) return;
    const auto cache = std::make_shared<ExpertCache>(*backends_[stage.device], plan);
    for (const CachedLayer& layer : plan.layers) {
      weights_.layers[layer.index].expert_cache = cache.get();
    }
    weights_.expert_caches.push_back(cache);
  }

  Weight& place_of(TensorRole role, int layer) {
    switch (role) {
      case TensorRole::kSharedGate: return weights_.layers[layer][TensorRole::kGate];
      case TensorRole::kSharedUp: return weights_.layers[layer][TensorRole::kUp];
      case TensorRole::kSharedDown: return weights_.layers[layer][TensorRole::kDown];
      case TensorRole::kMtpEmbedding: return weights_.outer[TensorRole::kEmbedding];
      case TensorRole::kMtpOutputNorm: return weights_.outer[TensorRole::kOutputNorm];
      case TensorRole::kMtpOutput: return weights_.outer[TensorRole::kOutput];
      default: return layer == kNoLayer ? weights_.outer[role] : weights_.layers[layer][role];
    }
  }

  void load_vector(const TensorSpec& spec) {
    std::vector<float> values(spec.elements());
    reference::dequantize(stored(spec).type, stored(spec).data.data(), values);
    finish_slice(stored(spec), stored(spec).data);
    if (spec.role == TensorRole::kRopeDivisors) {
      if (std::ranges::min(values) <= 0) {
        fail("the tensor {} is damaged: it holds a factor that is not positive", spec.gguf_name);
      }
      rope_divisors_ = std::move(values);
      return;
    }
    if (spec.role == TensorRole::kLayerScale) {
      weights_.layers[spec.layer].layer_scale = values.front();
      return;
    }
    if (spec.role == TensorRole::kConvolution) values = by_tap(values);
    const float factor = factor_of(spec);
    for (float& value : values) value *= factor;
    const Buffer buffer = upload_new(values, device_of(spec));
    Weight& weight = place_of(spec.role, spec.layer);
    if (spec.is_bias) weight.bias = buffer;
    if (!spec.is_bias) weight = {.values = buffer, .epsilon = model_.norm_epsilon};
    if (spec.layer == kNoLayer) return;
    const bool has_own_norm = model_.layers[spec.layer].has_post_norms;
    if (spec.role != (has_own_norm ? TensorRole::kExpertsNorm : TensorRole::kFeedForwardNorm))
      return;
    if (Backend& other = device_of({TensorRole::kExpertsDown, spec.layer});
        &other != &device_of(spec)) {
      weights_.layers[spec.layer].remote_norm = Norm{upload_new(values, other), weight.epsilon};
    }
  }

  float factor_of(const TensorSpec& spec) const {
    if (spec.role == TensorRole::kQueryNorm)
      return model_.layers[spec.layer].attention()->query_gain;
    return spec.role == TensorRole::kRouterNorm ? 1 / std::sqrt(static_cast<float>(model_.width))
                                                : 1;
  }

  // A file has a convolution as [channel][tap], and the kernels take [tap][channel].
  static std::vector<float> by_tap(const std::vector<float>& by_channel) {
    const size_t channels = by_channel.size() / kConvolutionTaps;
    std::vector<float> values(by_channel.size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i % kConvolutionTaps * channels + i / kConvolutionTaps] = by_channel[i];
    }
    return values;
  }

  void load_matrix(const TensorSpec& spec) {
    if (spec.role == TensorRole::kQueryAndGate) {
      const int head_size = model_.layers[spec.layer].attention()->head_size;
      return load_pair(spec, TensorRole::kQuery, TensorRole::kAttentionGate, head_size);
    }
    if (spec.role == TensorRole::kExpertsGateAndUp) {
      const int width = model_.layers[spec.layer].feed_forward.experts.width;
      return load_pair(spec, TensorRole::kExpertsGate, TensorRole::kExpertsUp, width);
    }
    const Matrix matrix = allocate_matrix(spec, spec.role, spec.elements());
    upload_rows(spec, 0, matrix.rows, matrix, 0);
  }

  // The tensor's rows alternate between two matrices, in runs of `run` rows.
  void load_pair(const TensorSpec& spec, TensorRole first_role, TensorRole second_role, int run) {
    const Matrix first = allocate_matrix(spec, first_role, spec.elements() / 2);
    const Matrix second = allocate_matrix(spec, second_role, spec.elements() / 2);
    for (int row = 0; row < first.rows; row += run) {
      upload_rows(spec, int64_t{2} * row, run, first, row);
      upload_rows(spec, int64_t{2} * row + run, run, second, row);
    }
  }

  // Returns the matrix that takes the rows.
  Matrix allocate_matrix(const TensorSpec& spec, TensorRole role, int64_t elements) {
    const auto columns = static_cast<int>(spec.shape[0]);
    const auto rows = static_cast<int>(elements / columns);
    Backend& device = device_of(spec);
    if (spec.kind() == TensorKind::kExperts && weights_.layers[spec.layer].expert_cache) {
      // The device's matrix only describes the experts; see Experts::places.
      Matrix outline = device.allocate_matrix(stored(spec).type, Backend::kUploadRows, columns);
      outline.rows = rows;
      outline.basis = basis_of(spec, columns);
      place_of(role, spec.layer) = {outline};
      return weights_.layers[spec.layer].expert_cache->source(spec.layer, role);
    }
    Matrix matrix = model_.is_encoder && spec.kind() == TensorKind::kProjection
                        ? device.allocate_encoder_matrix(stored(spec).type, rows, columns)
                        : device.allocate_matrix(stored(spec).type, rows, columns);
    matrix.basis = basis_of(spec, columns);
    place_of(role, spec.layer) = {matrix};
    return matrix;
  }

  std::optional<Hadamard> basis_of(const TensorSpec& spec, int columns) {
    const std::optional<HadamardContract>& contract = model_.rotation;
    if (!contract || !contract->rotated.contains(spec.gguf_name)) return std::nullopt;
    const auto [signs, is_new] = signs_.try_emplace({&device_of(spec), columns});
    if (is_new) {
      signs->second = device_of(spec).upload_signs(
          contract->signs.empty() ? std::vector<float>(columns, 1) : contract->signs.at(columns));
    }
    Hadamard basis{.signs = signs->second, .block = contract->block_size};
    if (contract->value_heads_grouped && spec.role == TensorRole::kDeltaOutput) {
      basis.key_heads = model_.layers[spec.layer].delta_net()->key_heads;
      basis.value_heads = model_.layers[spec.layer].delta_net()->value_heads;
    }
    return basis;
  }

  void upload_rows(const TensorSpec& spec, int64_t from_row, int rows, const Matrix& to,
                   int to_row) {
    constexpr int64_t kSliceBytes = 16 << 20;  // how much of the file is resident at a time
    const gguf::Tensor& tensor = stored(spec);
    const int64_t row_bytes = weight_format(tensor.type).row_bytes(to.columns);
    const int64_t slice_rows =
        round_up<int64_t>(divide_up(kSliceBytes, row_bytes), Backend::kUploadRows);
    for (int64_t first = 0; first < rows; first += slice_rows) {
      const auto slice = tensor.data.subspan((from_row + first) * row_bytes,
                                             std::min(slice_rows, rows - first) * row_bytes);
      device_of(spec).upload_rows(to, to_row + static_cast<int>(first), slice);
      finish_slice(tensor, slice);
    }
  }

  void finish_slice(const gguf::Tensor& tensor, std::span<const std::byte> slice) {
    if (!reference::is_finite(tensor.type, slice)) {
      fail("the tensor {} is damaged: it holds a value that is not finite", tensor.name);
    }
    file_.release(slice);
    loaded_bytes_ += std::ssize(slice);
    if (on_progress_) {
      on_progress_(static_cast<double>(loaded_bytes_) / static_cast<double>(total_bytes_));
    }
  }

  const gguf::File& file_;
  const ModelSpec& model_;
  const Backends& backends_;
  const DeviceLayout& layout_;
  const std::function<void(double)>& on_progress_;
  Weights weights_;
  std::vector<float> rope_divisors_;
  std::map<std::pair<Backend*, int>, Buffer> signs_;  // by device and width
  int64_t total_bytes_ = 0;
  int64_t loaded_bytes_ = 0;
};

}  // namespace

Weights load_weights(const gguf::File& file, const ModelSpec& model, const Backends& backends,
                     const DeviceLayout& layout, const std::function<void(double)>& on_progress,
                     const Weights* trunk) {
  check_tensors(model, file);
  return WeightLoader(file, model, backends, layout, on_progress)
      .load(trunk != nullptr ? trunk->outer : WeightsByRole{});
}

}  // namespace ternd
