// Which tensors a model has, given its layers, and whether a file has just those.

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/architectures/families.h"
#include "engine/base/error.h"

namespace ternd {
namespace {

class TensorLister {
 public:
  TensorLister(const ModelSpec& model, const Family& family, const gguf::File* file)
      : model_(model), family_(family), file_(file) {}

  std::vector<TensorSpec> list_trunk() {
    add(kRopeDivisors, {model_.rope.dimensions / 2}, kRare);
    add(kEmbedding, {width_, model_.vocabulary});
    if (const int64_t size = model_.layer_input_width; size > 0) {
      add(kLayerInputTable, {size * model_.layer_count(), model_.vocabulary});
      add(kLayerInputProjection, {width_, size * model_.layer_count()});
      add(kLayerInputNorm, {size});
    }
    for (layer_ = 0; layer_ < model_.layer_count(); ++layer_) add_layer(model_.layers[layer_]);
    layer_ = kNoLayer;
    add(kOutputNorm, {width_});
    // Without an output matrix, the embedding serves. That is why some models scale it.
    if (model_.generates())
      add(kOutput, {width_, model_.vocabulary}, model_.embedding_scale == 1 ? kUsual : kRare);
    if (model_.scores > 0) add(kScores, {width_, model_.scores});
    add_biases();
    return tensors_;
  }

  // A head borrows the trunk's embedding, output norm and output matrix unless it has its own.
  std::vector<TensorSpec> list_mtp_head() {
    add(kRopeDivisors, {model_.rope.dimensions / 2}, kRare);
    layer_ = 0;
    add(kMtpEmbeddingNorm, {width_});
    add(kMtpHiddenNorm, {width_});
    add(kMtpProjection, {2 * width_, width_});
    add(kMtpEmbedding, {width_, model_.vocabulary}, kRare);
    add(kMtpOutputNorm, {width_}, kUsual);
    add(kMtpOutput, {width_, model_.vocabulary}, kRare);
    add_layer(model_.layers.front());
    return tensors_;
  }

 private:
  using enum TensorRole;
  enum Presence { kRequired, kUsual, kRare };

  void add_layer(const LayerSpec& layer) {
    const AttentionSpec* attention = layer.attention();
    add(kMixerNorm, {width_});
    std::visit([this](const auto& mixer) { add_mixer(mixer); }, layer.mixer);
    add(kFeedForwardNorm, {width_});
    add_feed_forward(layer);
    if (layer.has_post_norms) add_post_norms(layer.feed_forward.experts);
    if (const int64_t size = model_.layer_input_width; size > 0) {
      add(kLayerInputGate, {width_, size});
      add(kLayerInputOutput, {size, width_});
      add(kLayerInputPostNorm, {width_});
    }
    add_biases(attention != nullptr && attention->has_biases ? kUsual : kRare,
               layer.feed_forward.experts.have_biases ? kUsual : kRare);
    if (attention == nullptr || !attention->has_head_norms) return;
    add(kQueryNorm, {attention->head_size});
    if (!attention->cache_layer) add(kKeyNorm, {attention->head_size});
  }

  void add_mixer(const AttentionSpec& attention) {
    const int64_t queries = attention.query_width();
    if (attention.is_gated) add(kQueryAndGate, {width_, 2 * queries});
    if (!attention.is_gated) add(kQuery, {width_, queries});
    if (!attention.cache_layer) {
      const Presence optional = attention.window > 0 ? kUsual : kRare;
      add(kKey, {width_, attention.kv_width()});
      add(kValue, {width_, attention.kv_width()}, attention.has_value_norm ? optional : kRequired);
    }
    add(kAttentionOutput, {queries, width_});
    if (attention.has_sinks) add(kSinks, {attention.heads});
  }

  void add_mixer(const DeltaNetSpec& delta_net) {
    const int heads = delta_net.value_heads;
    const int channels = delta_net.mixed_heads() * kDeltaHeadSize;
    add(kDeltaMixed, {width_, channels});
    add(kDeltaGate, {width_, heads * kDeltaHeadSize});
    add(kDeltaAlpha, {width_, heads});
    add(kDeltaBeta, {width_, heads});
    add(kConvolution, {kConvolutionTaps, channels});
    add(kDecayRates, {heads});
    add(kDecayBiases, {heads});
    add(kDeltaNorm, {kDeltaHeadSize});
    add(kDeltaOutput, {heads * kDeltaHeadSize, width_});
  }

  void add_feed_forward(const LayerSpec& layer) {
    const FeedForwardSpec& feed_forward = layer.feed_forward;
    const ExpertsSpec& experts = feed_forward.experts;
    const bool has_experts = experts.count > 0;
    if (feed_forward.width > 0) {
      const bool is_shared = has_experts && !layer.has_post_norms;
      add(is_shared ? kSharedGate : kGate, {width_, feed_forward.width});
      add(is_shared ? kSharedUp : kUp, {width_, feed_forward.width});
      add(is_shared ? kSharedDown : kDown, {feed_forward.width, width_});
      if (is_shared) add(kSharedRouter, {width_, 1});
    }
    if (!has_experts) return;
    add(kRouter, {width_, experts.count});
    if (!add(kExpertsGateAndUp, {width_, 2 * experts.width, experts.count}, kRare)) {
      add(kExpertsGate, {width_, experts.width, experts.count});
      add(kExpertsUp, {width_, experts.width, experts.count});
    }
    add(kExpertsDown, {experts.width, width_, experts.count});
  }

  void add_post_norms(const ExpertsSpec& experts) {
    add(kMixerPostNorm, {width_});
    add(kFeedForwardPostNorm, {width_});
    add(kLayerScale, {1}, kRare);
    if (experts.count == 0) return;
    for (const TensorRole norm : {kRouterNorm, kExpertsNorm, kDensePostNorm, kExpertsPostNorm}) {
      add(norm, {width_});
    }
    add(kExpertScales, {experts.count}, kUsual);
  }

  // For the matrices that were added since the last call.
  void add_biases(Presence of_queries_keys_and_values = kRare, Presence of_others = kRare) {
    for (const size_t end = tensors_.size(); first_unbiased_ < end; ++first_unbiased_) {
      const TensorSpec& matrix = tensors_[first_unbiased_];
      if (matrix.is_bias || !role_info(matrix.role).may_have_bias) continue;
      const bool is_input = matrix.role == kQuery || matrix.role == kKey || matrix.role == kValue;
      add(bias_of(matrix), is_input ? of_queries_keys_and_values : of_others);
    }
  }

  // Each `add` returns whether the tensor was listed.
  bool add(TensorRole role, std::vector<int64_t> shape, Presence presence = kRequired) {
    const int block = model_.first_block + layer_;
    std::string gguf = gguf_name(role, block);
    if (role == kFeedForwardNorm && !family_.feed_forward_norm.empty()) {
      gguf = fmt::format("blk.{}.{}", block, family_.feed_forward_norm);
    }
    std::string hf(role_info(role).hf_name);
    if (layer_ != kNoLayer && !hf.empty()) hf = fmt::format("model.layers.{}.{}", block, hf);
    return add({role, layer_, false, std::move(shape), std::move(gguf), std::move(hf)}, presence);
  }

  bool add(TensorSpec tensor, Presence presence) {
    const bool is_there =
        file_ != nullptr ? file_->find_tensor(tensor.gguf_name) != nullptr : presence == kUsual;
    if (presence != kRequired && !is_there) return false;
    tensors_.push_back(std::move(tensor));
    return true;
  }

  const ModelSpec& model_;
  const Family& family_;
  const gguf::File* file_;
  const int64_t width_ = model_.width;
  int layer_ = kNoLayer;  // whose tensors are being added
  size_t first_unbiased_ = 0;
  std::vector<TensorSpec> tensors_;
};

// Writers may add or drop trailing dimensions of 1.
std::vector<int64_t> trimmed(std::vector<int64_t> shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

// Some files keep the keys and values of layers that read another's.
bool is_for_unused_cache(const ModelSpec& model, int layer, std::string_view tensor) {
  using enum TensorRole;
  const AttentionSpec* attention = model.layers[layer].attention();
  const RoleInfo* info =
      attention != nullptr && attention->cache_layer ? find_role(tensor) : nullptr;
  return info != nullptr && (info->role == kKey || info->role == kValue || info->role == kKeyNorm);
}

// An MTP head owns the tensors of its block, and a trunk all but those of MTP blocks. A model that
// is pooled has no use for the heads of other tasks.
bool owns(const ModelSpec& model, std::string_view tensor) {
  if (!model.generates() && tensor.starts_with("output.")) return false;
  if (!model.generates() && model.scores == 0 && tensor.starts_with("cls.")) return false;
  const std::optional<int> block = block_of_tensor(tensor);
  if (model.first_block > 0) return block == model.first_block;
  if (block && *block < model.layer_count()) return !is_for_unused_cache(model, *block, tensor);
  return !block || *block >= model.layer_count() + model.mtp_blocks;
}

}  // namespace

std::vector<TensorSpec> list_tensors(const ModelSpec& model, const Family& family,
                                     const gguf::File* file) {
  if (model.is_encoder) return family.list_encoder_tensors(model);
  TensorLister lister(model, family, file);
  return model.first_block > 0 ? lister.list_mtp_head() : lister.list_trunk();
}

void check_tensors(const ModelSpec& model, const gguf::File& file) {
  if (model.rotation) check_hadamard_contract(*model.rotation, file, model);
  std::set<std::string_view> names(model.host_tensors.begin(), model.host_tensors.end());
  for (const TensorSpec& spec : model.tensors) {
    const gguf::Tensor* tensor = file.find_tensor(spec.gguf_name);
    if (tensor == nullptr) fail("the model lacks the tensor {}", spec.gguf_name);
    if (trimmed(tensor->shape) != trimmed(spec.shape)) {
      fail("the tensor {} has the shape [{}], but the model's keys call for [{}]", spec.gguf_name,
           fmt::join(tensor->shape, ", "), fmt::join(spec.shape, ", "));
    }
    names.insert(spec.gguf_name);
  }
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (owns(model, tensor.name) && !names.contains(tensor.name)) {
      fail("the tensor {} is not part of a supported architecture", tensor.name);
    }
  }
}

}  // namespace ternd
