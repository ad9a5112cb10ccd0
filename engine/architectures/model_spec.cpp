#include "engine/architectures/model_spec.h"

#include <algorithm>

#include "engine/architectures/families.h"
#include "engine/base/error.h"

namespace ternd {
namespace {

int read_vocabulary(const gguf::File& file) {
  constexpr int kMaxVocabulary = 1 << 24;
  const std::string name = gguf_name(TensorRole::kEmbedding);
  const gguf::Tensor* embedding = file.find_tensor(name);
  if (embedding == nullptr) fail("the model lacks the tensor {}", name);
  if (embedding->shape.size() != 2 || embedding->shape[1] > kMaxVocabulary) {
    fail("the tensor {} is not a table of at most {} rows", name, kMaxVocabulary);
  }
  const auto* tokens = file.metadata().strings("tokenizer.ggml.tokens");
  if (tokens != nullptr && std::ssize(*tokens) != embedding->shape[1]) {
    fail("the vocabulary has {} tokens, but {} has {} rows", tokens->size(), name,
         embedding->shape[1]);
  }
  return static_cast<int>(embedding->shape[1]);
}

ModelSpec read_keys(const gguf::Metadata& metadata, const gguf::File* file) {
  const Family& family = find_family(metadata);
  const ModelKeys keys(metadata, family.name);
  ModelSpec model{.architecture = std::string(family.name),
                  .width = keys.width(),
                  .context = keys.context(),
                  .is_encoder = family.list_encoder_tensors != nullptr,
                  .mtp_blocks = keys.mtp_blocks()};
  family.describe(keys, model);
  const std::string causal = keys.name("attention.causal");
  if (metadata.boolean(causal) == model.is_encoder) {
    fail("{} is {}, which is not supported in this architecture", causal, model.is_encoder);
  }
  read_pooling(keys, file, model);
  model.norm_epsilon = static_cast<float>(keys.positive(
      model.is_encoder ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon"));
  model.rotation = read_hadamard_contract(metadata);
  return model;
}

}  // namespace

int ModelSpec::recurrent_layers() const {
  return static_cast<int>(std::ranges::count_if(layers, &LayerSpec::delta_net));
}

ExpertsSpec ModelSpec::experts() const {
  const auto count = [](const LayerSpec& layer) { return layer.feed_forward.experts.count; };
  return std::ranges::max(layers, {}, count).feed_forward.experts;
}

bool ModelSpec::joins_media() const {
  return std::ranges::any_of(layers, [](const LayerSpec& layer) {
    return layer.attention() != nullptr && layer.attention()->joins_media;
  });
}

int ModelSpec::next_stage_start(int layer) const {
  int start = layer;
  for (int later = layer; later < layer_count(); ++later) {
    const AttentionSpec* attention = layers[later].attention();
    if (attention != nullptr && attention->cache_layer.value_or(later) < start) start = later + 1;
  }
  return start;
}

int ModelSpec::vector_size() const {
  if (generates()) return 0;
  return pooling == Pooling::kRank ? 1 : width;
}

ModelSpec read_model_spec(const gguf::File& file) {
  ModelSpec model = read_keys(file.metadata(), &file);
  model.vocabulary = read_vocabulary(file);
  model.tensors = list_tensors(model, find_family(file.metadata()), &file);
  return model;
}

ModelSpec describe_model(const gguf::Metadata& metadata, int vocabulary) {
  ModelSpec model = read_keys(metadata, nullptr);
  model.vocabulary = vocabulary;
  model.tensors = list_tensors(model, find_family(metadata), nullptr);
  return model;
}

std::optional<ModelSpec> read_mtp_spec(const gguf::File& file, const ModelSpec& model,
                                       int vocabulary) {
  // Some files keep the key that counts the blocks, and drop their tensors.
  const bool has_tensors =
      file.find_tensor(gguf_name(TensorRole::kMtpProjection, model.layer_count()));
  if (!model.mtp_layer || model.mtp_blocks == 0 || !has_tensors) return std::nullopt;
  ModelSpec head = model;
  head.vocabulary = vocabulary;
  head.layers = {*model.mtp_layer};
  head.first_block = model.layer_count();
  head.mtp_blocks = 0;
  head.tensors = list_tensors(head, find_family(file.metadata()), &file);
  return head;
}

std::string to_string(const ModelSpec& model) {
  std::string text = fmt::format("{}, {} layers", model.architecture, model.layer_count());
  if (const int recurrent = model.recurrent_layers(); recurrent > 0) {
    text += fmt::format(" ({} recurrent, {} attention)", recurrent, model.attention_layers());
  }
  const auto window_of = [](const LayerSpec& layer) {
    return layer.attention() != nullptr ? layer.attention()->window : 0;
  };
  if (const int64_t sliding = std::ranges::count_if(model.layers, window_of); sliding > 0) {
    text += fmt::format(" ({} with a window of {})", sliding,
                        window_of(std::ranges::max(model.layers, {}, window_of)));
  }
  if (model.mtp_blocks > 0) text += ", an MTP head";
  if (const ExpertsSpec experts = model.experts(); experts.count > 0) {
    text += fmt::format(", {} of {} experts a token", experts.used, experts.count);
  }
  if (model.rotation) text += fmt::format(", rotated in blocks of {}", model.rotation->block_size);
  if (model.pooling == Pooling::kRank) {
    text += ", a ranker";
  } else if (!model.generates()) {
    constexpr const char* kSources[] = {"", "the mean", "the first token", "the last token"};
    text += fmt::format(", embeddings of {} dimensions from {}", model.width,
                        kSources[static_cast<int>(model.pooling)]);
  }
  return text;
}

bool is_only_mtp_head(const gguf::File& file, const ModelSpec& model) {
  return model.mtp_blocks > 0 && file.find_tensor(gguf_name(TensorRole::kMixerNorm, 0)) == nullptr;
}

}  // namespace ternd
