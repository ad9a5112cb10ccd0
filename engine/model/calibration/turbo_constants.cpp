#include "engine/model/calibration/turbo_constants.h"

#include <vector>

#include "engine/model/calibration/layer_fit.h"
#include "engine/model/row_allocator.h"
#include "kernels/key_bias_angles.h"
#include "kernels/reference/elementwise.h"

namespace ternd {
namespace {

std::vector<float> download(Buffer buffer, int count, Backend& backend) {
  std::vector<float> values(count);
  backend.download(buffer, values);
  return values;
}

std::vector<float> download_heads(Rows rows, const std::optional<Norm>& norm, int head_size,
                                  Backend& backend) {
  std::vector<float> values = download(rows.buffer, rows.count * rows.width, backend);
  if (!norm) return values;
  const std::vector<float> weights = download(norm->weights, head_size, backend);
  for (size_t first = 0; first < values.size(); first += head_size) {
    const std::span head = std::span(values).subspan(first, head_size);
    reference::rms_norm(head, weights.data(), norm->epsilon, head.data());
  }
  return values;
}

}  // namespace

KeyBias upload_bias_angles(const RopeConfig& rope, std::span<const float> frequencies, int context,
                           Backend& backend) {
  const KeyBiasAngles angles = key_bias_angles(frequencies, context);
  return {.pairs = {rope.dimensions / 2, rope.pairs_adjacent},
          .page_angles = upload_new(angles.pages, backend),
          .slot_angles = upload_new(angles.slots, backend)};
}

void add_neutral_constants(KvLayer& cache, const KeyBias& angles, Backend& backend) {
  const int width = cache.layout.heads * cache.layout.head_size;
  const std::vector<float> ones(width, 1);
  cache.turbo.bias = angles;
  cache.turbo.bias.means = upload_new(std::vector<float>(width, 0), backend);
  cache.turbo.key_scales = upload_new(ones, backend);
  cache.turbo.value_scales = upload_new(ones, backend);
}

Sha256 fit_constants(const AttentionInput& heads, KvLayer& cache, Backend& backend) {
  const int size = cache.layout.head_size;
  const Rows& angles = heads.rotation.angles;
  TurboLayer& layer = cache.turbo;
  const LayerFit fit =
      fit_layer({.tokens = heads.keys.count,
                 .kv_heads = cache.layout.heads,
                 .group = heads.queries.width / heads.keys.width,
                 .head_size = size,
                 .pairs = layer.bias.pairs,
                 .angles = download(angles.buffer, angles.count * angles.width, backend),
                 .queries = download_heads(heads.queries, heads.query_norm, size, backend),
                 .keys = download_heads(heads.keys, heads.key_norm, size, backend),
                 .values = download_heads(heads.values, heads.value_norm, size, backend)});
  backend.upload(layer.bias.means, fit.key_means);
  backend.upload(layer.key_scales, fit.key_scales);
  backend.upload(layer.value_scales, fit.value_scales);
  layer.bias.first_exact_pair = fit.first_exact_pair;
  layer.bias.end_exact_pair = fit.end_exact_pair;
  const int exact_pairs[] = {fit.first_exact_pair, fit.end_exact_pair};
  const auto bytes = [](const auto& values) { return std::as_bytes(std::span(values)); };
  return sha256_of(
      {bytes(fit.key_means), bytes(fit.key_scales), bytes(fit.value_scales), bytes(exact_pairs)});
}

}  // namespace ternd
