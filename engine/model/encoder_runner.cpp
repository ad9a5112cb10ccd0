#include "engine/model/encoder_runner.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "engine/model/row_allocator.h"
#include "kernels/check.h"

namespace ternd {

template <typename Allocate>
EncoderRunner::Activations EncoderRunner::lay_out(const ModelSpec& model, int tokens,
                                                  const Allocate& allocate) {
  Activations rows;
  for (Rows& residual : rows.residuals) residual = allocate(tokens, model.width);
  for (Rows* part : {&rows.queries, &rows.keys, &rows.values, &rows.attended}) {
    *part = allocate(tokens, model.width);
  }
  rows.hidden = allocate(tokens, model.layers.front().feed_forward.width);
  return rows;
}

int EncoderRunner::batch_tokens(int context) {
  constexpr int kLeastBatchTokens = 2048;
  return std::max(context, kLeastBatchTokens);
}

int64_t EncoderRunner::scratch_bytes(const ModelSpec& model, int context) {
  RowCounter counter;
  lay_out(model, batch_tokens(context), std::ref(counter));
  return counter.bytes;
}

EncoderRunner::EncoderRunner(std::shared_ptr<Backend> backend, const ModelSpec& model,
                             Weights weights, int context)
    : backend_(std::move(backend)),
      weights_(std::move(weights)),
      limits_{.context = context,
              .batch_tokens = batch_tokens(context),
              .layers = model.layer_count(),
              .lanes = kLanes,
              .vocabulary = model.vocabulary,
              .vector_size = model.vector_size()},
      pooling_(model.pooling),
      head_size_(model.layers.front().attention()->head_size),
      token_types_(model.token_types),
      scratch_(lay_out(model, limits_.batch_tokens, RowAllocator{*backend_})) {}

void EncoderRunner::run(const EncoderStep& step) {
  batch_.clear();
  for (const EncoderInput& input : step.inputs) {
    TERND_CHECK(!input.tokens.empty() && std::ssize(input.tokens) <= limits_.context);
    batch_.add_run(0, input.tokens, {}, 1);
    if (pooling_ != Pooling::kLast) batch_.output_rows.back() = batch_.runs.back().first_row;
  }
  const int rows = static_cast<int>(batch_.tokens.size());
  const int end_layer = step.first_layer + step.layers;
  TERND_CHECK(rows > 0 && rows <= limits_.batch_tokens && end_layer <= limits_.layers);

  const Rows residual = scratch_.residuals.at(step.lane).slice(0, rows);
  backend_->begin_step(batch_);
  if (step.first_layer == 0) embed(step.inputs, residual);
  for (int layer = step.first_layer; layer < end_layer; ++layer) {
    const Rows attended = attend(weights_.layers[layer], residual);
    if (layer + 1 < limits_.layers) {
      finish_layer(weights_.layers[layer], attended, residual);
    } else {
      deliver(finish_and_pool(attended, residual), step.inputs);
    }
  }
  backend_->finish();
}

void EncoderRunner::embed(std::span<const EncoderInput> inputs, Rows residual) {
  const WeightsByRole& outer = weights_.outer;
  types_.clear();
  for (const EncoderInput& input : inputs) {
    const bool has_two_types = input.second_text_at > 0 && token_types_ > 1;
    for (int i = 0; i < std::ssize(input.tokens); ++i) {
      types_.push_back(has_two_types && i >= input.second_text_at ? 1 : 0);
    }
  }
  backend_->embed(outer[TensorRole::kEmbedding].matrix, residual);
  backend_->add_table_rows({outer[TensorRole::kTokenTypes].values, token_types_, residual.width},
                           types_, residual);
  backend_->add_table_rows({outer[TensorRole::kPositions].values, limits_.context, residual.width},
                           batch_.positions, residual);
  backend_->normalise(residual, outer[TensorRole::kEmbeddingNorm].layer_norm());
}

Rows EncoderRunner::attend(const WeightsByRole& weights, Rows residual) {
  const EncoderHeads heads{scratch_.queries.slice(0, residual.count),
                           scratch_.keys.slice(0, residual.count),
                           scratch_.values.slice(0, residual.count), head_size_};
  const Rows attended = scratch_.attended.slice(0, residual.count);
  backend_->multiply({residual}, std::array{weights[TensorRole::kQuery].into(heads.queries),
                                            weights[TensorRole::kKey].into(heads.keys),
                                            weights[TensorRole::kValue].into(heads.values)});
  backend_->attend_within_runs(heads, attended);
  return attended;
}

void EncoderRunner::finish_layer(const WeightsByRole& weights, Rows attended, Rows residual) {
  const Rows hidden = scratch_.hidden.slice(0, residual.count);
  backend_->multiply({attended},
                     std::array{weights[TensorRole::kAttentionOutput].added_to(residual)});
  backend_->normalise(residual, weights[TensorRole::kAttentionOutputNorm].layer_norm());
  backend_->multiply_and_activate(residual, weights[TensorRole::kUp].into(hidden),
                                  Activation::kGelu);
  backend_->multiply({hidden}, std::array{weights[TensorRole::kDown].added_to(residual)});
  backend_->normalise(residual, weights[TensorRole::kLayerOutputNorm].layer_norm());
}

// The rest of the last layer, and then a row for each input. Attention's buffers are free by now.
Rows EncoderRunner::finish_and_pool(Rows attended, Rows residual) {
  const int inputs = static_cast<int>(batch_.runs.size());
  const Rows pooled = scratch_.queries.slice(0, inputs);
  const Rows spare = scratch_.keys.slice(0, inputs);
  if (pooling_ == Pooling::kMean) {
    finish_layer(weights_.layers.back(), attended, residual);
    backend_->average_runs(residual, pooled);
    return pooled;
  }
  backend_->gather_output_rows(attended, spare);
  backend_->gather_output_rows(residual, pooled);
  finish_layer(weights_.layers.back(), spare, pooled);
  if (pooling_ != Pooling::kRank) return pooled;

  const Rows scores{scratch_.values.buffer, inputs, 1};
  backend_->multiply_and_activate(pooled, weights_.outer[TensorRole::kPooler].into(spare),
                                  Activation::kTanh);
  backend_->multiply({spare}, std::array{weights_.outer[TensorRole::kScores].into(scores)});
  return scores;
}

void EncoderRunner::deliver(Rows results, std::span<const EncoderInput> inputs) {
  results_.resize(results.bytes() / sizeof(float));
  backend_->download(results.buffer, results_);
  const float* next = results_.data();
  for (const EncoderInput& input : inputs) {
    TERND_CHECK(std::ssize(input.vector) == results.width);
    std::copy_n(next, results.width, input.vector.begin());
    next += results.width;
  }
}

}  // namespace ternd
