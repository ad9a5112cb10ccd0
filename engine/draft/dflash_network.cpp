#include "engine/draft/dflash_network.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "engine/model/row_allocator.h"

namespace ternd {

template <typename Allocate>
DflashNetwork::Activations DflashNetwork::lay_out(const DflashSpec& spec, const Sizes& sizes,
                                                  const Allocate& allocate) {
  const LayerSpec& layer = spec.model.layers.front();
  const AttentionSpec& attention = *layer.attention();
  const int width = spec.model.width;
  const int rows = std::max(sizes.context_rows, sizes.block_rows);
  const int convolved_rows = spec.convolution_taps > 0 ? sizes.block_rows : 0;
  std::vector<Rows> taps(spec.taps.size());
  for (Rows& tap : taps) tap = allocate(sizes.context_rows, width);
  return {.taps = std::move(taps),
          .joined_taps = allocate(sizes.context_rows, static_cast<int>(spec.taps.size()) * width),
          .context = allocate(sizes.context_rows, width),
          .angles = allocate(rows, spec.model.rope.dimensions),
          .queries = allocate(rows, attention.query_width()),
          .keys = allocate(rows, attention.kv_width()),
          .values = allocate(rows, attention.kv_width()),
          .residual = allocate(sizes.block_rows, width),
          .attended = allocate(sizes.block_rows, attention.query_width()),
          .hidden = allocate(sizes.block_rows, layer.feed_forward.width),
          .outputs = allocate(sizes.block_rows, width),
          .unconvolved = allocate(convolved_rows, width),
          .convolved = allocate(convolved_rows, width),
          .offsets = allocate(convolved_rows, 2 * spec.convolution_offsets())};
}

int64_t DflashNetwork::scratch_bytes(const DflashSpec& spec, const Sizes& sizes) {
  RowCounter counter;
  lay_out(spec, sizes, std::ref(counter));
  return counter.bytes;
}

DflashNetwork::DflashNetwork(const DflashSpec& spec, const Weights& weights,
                             std::vector<KvLayer> caches, std::span<const float> noise_embeddings,
                             const Sizes& sizes, Backend& backend)
    : spec_(spec),
      attention_(*spec.model.layers.front().attention()),
      weights_(weights),
      caches_(std::move(caches)),
      backend_(backend),
      rope_{.frequencies = upload_new(weights.rope_frequencies, backend),
            .magnitude = rope_magnitude(spec.model.rope)},
      scratch_(lay_out(spec, sizes, RowAllocator{backend})) {
  if (spec.has_noise_levels) {
    noise_embeddings_ = {upload_new(noise_embeddings, backend), 2, spec.model.width};
  }
  for (size_t layer = 0; layer < caches_.size(); ++layer) {
    caches_[layer].rule = {.window = spec.model.layers[layer].attention()->window,
                           .sees_joined_rows = !spec.is_causal};
  }
}

void DflashNetwork::store_context(const Batch& batch) {
  using enum TensorRole;
  const int rows = begin(batch);
  std::array<ProductInput, DflashSpec::kMostTaps> taps;
  for (int index = 0; index < std::ssize(spec_.taps); ++index) taps[index] = {tap(index, rows)};
  const Rows joined = scratch_.joined_taps.slice(0, rows);
  backend_.concatenate(std::span(taps).first(spec_.taps.size()), joined);
  const ProductInput context{scratch_.context.slice(0, rows), weights_.outer[kContextNorm].norm()};
  backend_.multiply({joined}, std::array{weights_.outer[kContextProjection].into(context.rows)});

  for (size_t layer = 0; layer < caches_.size(); ++layer) {
    const WeightsByRole& weights = weights_.layers[layer];
    const AttentionInput heads = heads_of(weights, rows, attention_.kv_width());
    backend_.multiply(
        context, std::array{weights[kKey].into(heads.keys), weights[kValue].into(heads.values)});
    // Storing takes queries too. Nothing reads these.
    backend_.copy(heads.keys.buffer, heads.queries.buffer, heads.keys.bytes());
    backend_.rotate_and_store(heads, caches_[layer]);
  }
}

Rows DflashNetwork::run_blocks(const Batch& batch) {
  const Rows residual = scratch_.residual.slice(0, begin(batch));
  embed(batch, residual);
  for (int layer = 0; layer < std::ssize(caches_); ++layer) {
    attend(layer, residual);
    feed_forward(weights_.layers[layer], residual);
  }
  const Rows outputs = scratch_.outputs.slice(0, static_cast<int>(batch.output_rows.size()));
  backend_.gather_output_rows(residual, outputs);
  return outputs;
}

// Returns the number of rows.
int DflashNetwork::begin(const Batch& batch) {
  const int rows = static_cast<int>(batch.tokens.size());
  backend_.begin_step(batch);
  backend_.compute_angles(rope_, scratch_.angles.slice(0, rows));
  return rows;
}

AttentionInput DflashNetwork::heads_of(const WeightsByRole& weights, int rows,
                                       int query_width) const {
  return {.queries = {scratch_.queries.buffer, rows, query_width},
          .keys = scratch_.keys.slice(0, rows),
          .values = scratch_.values.slice(0, rows),
          .query_norm = weights[TensorRole::kQueryNorm].norm(),
          .key_norm = weights[TensorRole::kKeyNorm].norm(),
          .rotation = {scratch_.angles.slice(0, rows), spec_.model.rope.pairs_adjacent}};
}

void DflashNetwork::embed(const Batch& batch, Rows residual) {
  backend_.embed(weights_.outer[TensorRole::kEmbedding].matrix, residual);
  if (const float scale = spec_.model.embedding_scale; scale != 1) {
    backend_.add_rows(std::array{ProductInput{residual}}, scale, residual);
  }
  if (!spec_.has_noise_levels) return;
  noise_rows_.assign(residual.count, 1);
  for (const Batch::Run& run : batch.runs) noise_rows_[run.first_row] = 0;
  backend_.add_table_rows(noise_embeddings_, noise_rows_, residual);
}

void DflashNetwork::attend(int layer, Rows residual) {
  using enum TensorRole;
  const WeightsByRole& weights = weights_.layers[layer];
  const Sublayer sublayer{weights[kMixerNorm], weights[kMixerTaps], weights[kMixerTapOffsets],
                          weights[kAttentionOutput]};
  const AttentionInput heads = heads_of(weights, residual.count, attention_.query_width());
  const Rows attended = scratch_.attended.slice(0, residual.count);
  backend_.multiply(enter(sublayer, residual),
                    std::array{weights[kQuery].into(heads.queries), weights[kKey].into(heads.keys),
                               weights[kValue].into(heads.values)});
  backend_.rotate_and_store(heads, caches_[layer]);
  backend_.attend(heads.queries, caches_[layer], attended, std::nullopt);
  leave(sublayer, attended, residual);
}

void DflashNetwork::feed_forward(const WeightsByRole& weights, Rows residual) {
  using enum TensorRole;
  const Sublayer sublayer{weights[kFeedForwardNorm], weights[kFeedForwardTaps],
                          weights[kFeedForwardTapOffsets], weights[kDown]};
  const Rows hidden = scratch_.hidden.slice(0, residual.count);
  backend_.multiply_gated(enter(sublayer, residual), weights[kGate].matrix, weights[kUp].matrix,
                          Gating::kSilu, hidden, {});
  leave(sublayer, hidden, residual);
}

// Returns what the sublayer's first products read. The offsets serve `leave` as well.
ProductInput DflashNetwork::enter(const Sublayer& sublayer, Rows residual) {
  const ProductInput input{residual, sublayer.norm.norm()};
  if (spec_.convolution_taps == 0) return input;
  const Rows normalised = scratch_.unconvolved.slice(0, residual.count);
  const Rows convolved = scratch_.convolved.slice(0, residual.count);
  backend_.concatenate(std::array{input}, normalised);
  backend_.multiply(
      {normalised},
      std::array{sublayer.tap_offsets.into(scratch_.offsets.slice(0, residual.count))});
  convolve(sublayer, false, convolved);
  return {convolved};
}

void DflashNetwork::leave(const Sublayer& sublayer, Rows result, Rows residual) {
  if (spec_.convolution_taps == 0) {
    return backend_.multiply({result}, std::array{sublayer.output.added_to(residual)});
  }
  backend_.multiply({result},
                    std::array{sublayer.output.into(scratch_.unconvolved.slice(0, result.count))});
  convolve(sublayer, true, residual);
}

// The tensors have the weights of the input's convolution, and then those of the output's.
void DflashNetwork::convolve(const Sublayer& sublayer, bool is_output, Rows output) {
  const int side = is_output ? 1 : 0;
  const Rows bases{sublayer.taps.values, 2, spec_.convolution_taps * spec_.model.width};
  backend_.convolve_runs(scratch_.unconvolved.slice(0, output.count),
                         {.base = bases.slice(side, 1).buffer,
                          .offsets = scratch_.offsets.slice(0, output.count),
                          .first_offset = side * spec_.convolution_offsets(),
                          .taps = spec_.convolution_taps,
                          .group = spec_.convolution_group,
                          .accumulate = is_output},
                         output);
}

}  // namespace ternd
