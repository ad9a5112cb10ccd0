// BERT, and RoBERTa and XLM-R, which GGUF files also call `bert`. They are encoders: positions are
// a learned table, attention sees the whole input, and a LayerNorm follows each half of a layer.
// A ranker passes the first row through a pooler and then gives one score.

#include "engine/architectures/families.h"
#include "engine/base/error.h"
#include "kernels/backend.h"

namespace ternd {
namespace {

void describe_bert(const ModelKeys& keys, ModelSpec& model) {
  constexpr int kMaxTokenTypes = 256;
  const AttentionSpec attention = keys.attention();
  if (attention.kv_heads != attention.heads || attention.query_width() != model.width) {
    fail("an encoder's queries, keys and values must be as wide as its embedding");
  }
  if (attention.head_size > Backend::kMaxEncoderHeadSize) {
    fail("the head size {} is not supported in an encoder (only up to {})", attention.head_size,
         Backend::kMaxEncoderHeadSize);
  }
  const FeedForwardSpec feed_forward = keys.dense_network();
  if (feed_forward.width % Backend::kEncoderWidthMultiple != 0) {
    fail("{} is {}, which is not a multiple of {}", keys.name("feed_forward_length"),
         feed_forward.width, Backend::kEncoderWidthMultiple);
  }
  model.layers.assign(keys.layers(), {attention, feed_forward});
  model.token_types =
      ModelKeys(keys.metadata(), "tokenizer.ggml").count("token_type_count", kMaxTokenTypes, 2);
}

std::vector<TensorSpec> list_bert_tensors(const ModelSpec& model) {
  using enum TensorRole;
  const int64_t width = model.width;
  std::vector<TensorSpec> tensors;
  int layer = kNoLayer;
  const auto add = [&](TensorRole role, const std::string& hf, const std::vector<int64_t>& shape) {
    tensors.push_back({role, layer, false, shape, gguf_name(role, layer), hf + ".weight"});
  };
  const auto add_biased = [&](TensorRole role, const std::string& hf,
                              const std::vector<int64_t>& shape) {
    add(role, hf, shape);
    tensors.push_back(bias_of(tensors.back()));
  };
  add(kEmbedding, "embeddings.word_embeddings", {width, model.vocabulary});
  add(kTokenTypes, "embeddings.token_type_embeddings", {width, model.token_types});
  add(kPositions, "embeddings.position_embeddings", {width, model.context});
  add_biased(kEmbeddingNorm, "embeddings.LayerNorm", {width});
  for (layer = 0; layer < model.layer_count(); ++layer) {
    const std::string hf = fmt::format("encoder.layer.{}.", layer);
    const int64_t hidden = model.layers[layer].feed_forward.width;
    add_biased(kQuery, hf + "attention.self.query", {width, width});
    add_biased(kKey, hf + "attention.self.key", {width, width});
    add_biased(kValue, hf + "attention.self.value", {width, width});
    add_biased(kAttentionOutput, hf + "attention.output.dense", {width, width});
    add_biased(kAttentionOutputNorm, hf + "attention.output.LayerNorm", {width});
    add_biased(kUp, hf + "intermediate.dense", {width, hidden});
    add_biased(kDown, hf + "output.dense", {hidden, width});
    add_biased(kLayerOutputNorm, hf + "output.LayerNorm", {width});
  }
  layer = kNoLayer;
  if (model.pooling == Pooling::kRank) {
    add_biased(kPooler, "pooler.dense", {width, width});
    add_biased(kScores, "classifier", {width, model.scores});
  }
  return tensors;
}

}  // namespace

const Family kBert{.name = "bert",
                   .describe = describe_bert,
                   .may_be_rotated = false,
                   .list_encoder_tensors = list_bert_tensors};

}  // namespace ternd
