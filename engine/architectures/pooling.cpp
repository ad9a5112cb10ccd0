#include "engine/architectures/pooling.h"

#include "engine/architectures/model_keys.h"
#include "engine/base/error.h"

namespace ternd {
namespace {

// Most rankers' files do not state a pooling. An encoder that states none is given the mean, as
// sentence-transformers gives it.
Pooling stated_or_usual_pooling(const ModelKeys& keys, bool has_scores, bool is_encoder) {
  const std::string key = keys.name("pooling_type");
  const std::optional<int64_t> stated = keys.metadata().integer(key);
  if (!stated || (*stated == 0 && has_scores)) {
    if (has_scores) return Pooling::kRank;
    return is_encoder ? Pooling::kMean : Pooling::kNone;
  }
  const auto pooling = static_cast<Pooling>(*stated);
  if (*stated < (is_encoder ? 1 : 0) || *stated > static_cast<int64_t>(Pooling::kRank)) {
    fail(
        "{} is {}, which is not supported (only 1 for the mean, 2 for the first token, 3 for the "
        "last and 4 for a ranker)",
        key, *stated);
  }
  if (!is_encoder && (pooling == Pooling::kMean || pooling == Pooling::kFirst)) {
    fail("{} is {}, but a causal model can be pooled only at its last token (3)", key, *stated);
  }
  return pooling;
}

int count_scores(const ModelKeys& keys, const gguf::Tensor* head, bool is_encoder) {
  const auto* labels = keys.metadata().strings(keys.name("classifier.output_labels"));
  int64_t scores = labels != nullptr ? std::ssize(*labels) : 1;
  if (head != nullptr) scores = head->shape.size() > 1 ? head->shape[1] : 1;
  const bool is_yes_and_no =
      scores == 2 && (labels == nullptr || *labels == std::vector<std::string>{"yes", "no"});
  if (scores != 1 && (is_encoder || !is_yes_and_no)) {
    fail("the model is a classifier with {} labels, and a ranker must give one score", scores);
  }
  return static_cast<int>(scores);
}

}  // namespace

void read_pooling(const ModelKeys& keys, const gguf::File* file, ModelSpec& model) {
  const auto find = [&](TensorRole role) {
    return file != nullptr ? file->find_tensor(gguf_name(role)) : nullptr;
  };
  const gguf::Tensor* head = find(TensorRole::kScores);
  model.pooling = stated_or_usual_pooling(keys, head != nullptr, model.is_encoder);
  if (model.pooling != Pooling::kRank) return;
  model.scores = count_scores(keys, head, model.is_encoder);
  if (model.is_encoder && head != nullptr && find(TensorRole::kPooler) == nullptr) {
    fail(
        "the ranker lacks its pooler ({}), which llama.cpp's converter drops, and its scores "
        "would be wrong; use the original repository, which ternd converts by itself",
        gguf_name(TensorRole::kPooler));
  }
}

}  // namespace ternd
