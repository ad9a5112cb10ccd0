#include "kernels/cpu/kernel_check.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "kernels/reference/blocks.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd::cpu {
namespace {

constexpr int kColumns = 256;
constexpr int kHeadSize = 64;
constexpr int kQueries = 9;  // more than any set's tile, in attention and in products

std::vector<float> noise(int count) {
  std::minstd_rand random(count);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

std::vector<std::byte> random_panel(const WeightFormat& format) {
  std::minstd_rand random;
  // Without the top bit of its exponent, a floating-point weight is below 2.
  const unsigned mask = format.is_quantized() ? 0xff : 0xbf;
  std::vector<std::byte> rows(kPanelRows * format.row_bytes(kColumns));
  for (size_t first = 0; first < rows.size(); first += format.block_bytes) {
    const std::span<std::byte> block(&rows[first], format.block_bytes);
    do {
      for (std::byte& byte : block) byte = static_cast<std::byte>(random() >> 8 & mask);
    } while (!reference::is_finite(format.type, block));
  }
  return rows;
}

// For one panel, or with `is_pair` for two, one after the other. Tokens past kQueries repeat those.
std::vector<float> multiply(const MatrixKernels& kernels, const std::byte* panel,
                            std::span<const float> inputs, int tokens, bool is_pair = false) {
  std::vector<std::byte> activations(tokens * kernels.activation_bytes(kColumns));
  for (int token = 0; token < tokens; ++token) {
    kernels.prepare(&inputs[token % kQueries * kColumns], kColumns, token, tokens,
                    activations.data());
  }
  alignas(64) float sums[2 * kPanelSums];
  (is_pair ? kernels.multiply_pair : kernels.multiply)(panel, kColumns, activations.data(), tokens,
                                                       sums);
  std::vector<float> results(sums, sums + tokens * kPanelRows);
  if (is_pair) std::copy_n(sums + kPanelSums, tokens * kPanelRows, std::back_inserter(results));
  return results;
}

bool products_agree(const KernelSet& kernels, const WeightFormat& format,
                    std::span<const float> inputs) {
  const std::vector<std::byte> rows = random_panel(format);
  const std::vector<float> expected =
      multiply(reference_kernels().matrix(format.type), rows.data(), inputs, kQueries);
  const MatrixKernels matrix = kernels.matrix(format.type);
  const int64_t panel_bytes = kPanelRows * format.memory_row_bytes(kColumns);
  std::vector<std::byte> twins(2 * panel_bytes);
  for (const int i : {0, 1}) matrix.pack_panel(rows.data(), kColumns, &twins[i * panel_bytes]);
  const auto agrees = [&](int tokens, bool is_pair) {
    const std::vector<float> sums = multiply(matrix, twins.data(), inputs, tokens, is_pair);
    const size_t panel_sums = size_t{kPanelRows} * tokens;
    for (size_t i = 0; i < sums.size(); ++i) {
      if (sums[i] != expected[i % panel_sums % expected.size()]) return false;
    }
    return true;
  };
  return agrees(1, false) && agrees(2, false) && agrees(kQueries, false) &&
         (matrix.multiply_pair == nullptr || agrees(matrix.fewest_pair_tokens, true));
}

// One page's keys and values, and queries that see them all.
class AttentionSample {
 public:
  explicit AttentionSample(CacheType type) : layout_{1, kHeadSize, type, type} {}

  bool agrees(const KernelSet& kernels) const {
    // In a turbo cache, a last bit may move a weight to the next integer.
    const float tolerance = layout_.is_turbo() ? 2e-2F : 1e-4F;
    return std::ranges::equal(outputs(kernels), outputs(reference_kernels()),
                              [&](float a, float b) { return std::abs(a - b) <= tolerance; });
  }

 private:
  const float* key(int slot) const { return &heads_[slot * kHeadSize]; }
  const float* value(int slot) const { return key(kPageTokens + slot); }

  std::vector<float> outputs(const KernelSet& kernels) const {
    float maxima[kQueries];
    float totals[kQueries];
    std::vector<float> sums(size_t{kQueries} * kHeadSize);
    const PartialAttention result{maxima, totals, sums.data()};
    layout_.is_turbo() ? attend_turbo(kernels, result) : attend(kernels, result);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] /= totals[i / kHeadSize];
    return sums;
  }

  void attend(const KernelSet& kernels, const PartialAttention& result) const {
    std::vector<std::byte> page(layout_.bytes());
    std::byte* values = &page[layout_.key_bytes()];
    for (int slot = 0; slot < kPageTokens; ++slot) {
      kernels.store_key(layout_.key_type, key(slot), kHeadSize, slot, page.data());
      kernels.store_value(layout_.value_type, value(slot), kHeadSize, slot, values);
    }
    const std::vector<int> key_counts(kQueries, kPageTokens);
    const PageId id = 0;
    kernels.attend(
        {queries_.data(), key_counts.data(), kQueries, &id, 1, page.data(), values, 0, layout_},
        result);
  }

  // The keys are precise, and the values are of the layout's type.
  void attend_turbo(const KernelSet& kernels, const PartialAttention& result) const {
    const int bits = code_bits(layout_.value_type);
    std::vector<std::byte> keys(layout_.precise_tile_bytes());
    std::vector<std::byte> values(layout_.tile_bytes(layout_.value_type));
    for (int slot = 0; slot < kPageTokens; ++slot) {
      uint8_t codes[kHeadSize];
      float scale = kernels.quantize(key(slot), kHeadSize, reinterpret_cast<int8_t*>(codes));
      turbo::write_token(turbo::Side::kKeys, turbo::kPreciseBits, codes, scale, slot, keys.data());
      scale = turbo::encode(bits, {value(slot), kHeadSize}, codes);
      turbo::write_token(turbo::Side::kValues, bits, codes, scale, slot, values.data());
    }
    std::vector<turbo::Query> queries(kQueries, {.position = kPageTokens});
    for (int i = 0; i < kQueries; ++i) {
      turbo::Query& query = queries[i];
      query.scale = kernels.quantize(&queries_[i * kHeadSize], kHeadSize, query.integers);
      query.sum = std::accumulate(query.integers, query.integers + kHeadSize, 0);
    }
    const turbo::Tile tile{keys.data(), values.data(), turbo::kPreciseBits, bits, 0, kPageTokens};
    kernels.attend_turbo({queries.data(), kQueries, &tile, 1, kHeadSize, {}}, result);
  }

  KvLayout layout_;
  std::vector<float> heads_ = noise(2 * kPageTokens * kHeadSize);
  std::vector<float> queries_ = noise(kQueries * kHeadSize);
};

}  // namespace

std::optional<std::string> find_fault(const KernelSet& kernels) {
  const std::vector<float> inputs = noise(kQueries * kColumns);
  for (const WeightFormat& format : kWeightFormats) {
    if (!products_agree(kernels, format, inputs)) return std::string(format.name) + " products";
  }
  for (const CacheType type : kCacheTypes) {
    if (!AttentionSample(type).agrees(kernels)) {
      return std::string(cache_type_name(type)) + " attention";
    }
  }
  return std::nullopt;
}

}  // namespace ternd::cpu
