#include "kernels/vulkan/product_variants.h"

#include <bit>

#include "kernels/vulkan/weights.h"

namespace ternd::vulkan {
namespace {

constexpr int kTileThreads = 256;
constexpr int kMostVectorTokens = 4;
constexpr int kLeastTileTokens = 16;
constexpr int kMostTileTokens = 64;

// What a group holds at once of its dot products, and of its inputs. More would leave room for
// fewer groups.
constexpr int kHeldDots = 2048;
constexpr int kHeldSlices = 512;

// With fewer groups than this, each takes one panel, so that a large card is kept busy. So it does
// on Intel, where a subgroup of 16 has the registers for only one.
constexpr int kEnoughGroups = 512;

Variant product_variant(const Shader& of, int threads, const ProductKind& kind) {
  return weights_variant(of, threads, kind.type)
      .add({kind.tile_tokens, kind.gating ? static_cast<int>(*kind.gating) : -1,
            kind.has_up ? 1 : 0});
}

// Intel's compiler would otherwise choose by registers alone.
int choose_lanes(Stream& stream, int intel_lanes, int threads) {
  const Card& card = stream.card();
  if (card.least_lanes == card.most_lanes) return 0;
  return card.nearest_lanes(stream.tuned(KnobId::kLanes).value_or(card.is_intel ? intel_lanes : 0),
                            threads);
}

ProductVariant choose_vector_product(Stream& stream, const ProductKind& kind) {
  const int all_panels = divide_up(kind.rows, shader::kPanelRows);
  const int estimate =
      !stream.card().is_intel && all_panels * kind.tiles >= 2 * kEnoughGroups ? 2 : 1;
  const int panels = kind.has_up ? 2 : stream.tuned(KnobId::kPanels).value_or(estimate);
  const int slices = block_slices(kind.type);
  const int blocks = kind.columns / std::max(weight_format(kind.type).block_weights, 32);
  const int sums = kind.tile_tokens * panels;
  const int round_blocks =
      std::min({kHeldDots / (sums * shader::kPanelRows), kHeldSlices / (kind.tile_tokens * slices),
                std::max(static_cast<int>(std::bit_ceil<unsigned>(blocks)), 16)});
  const int teams =
      std::clamp(std::min(static_cast<int>(std::bit_ceil<unsigned>(blocks)), round_blocks), 4, 16);
  const int threads = stream.tuned(KnobId::kThreads).value_or(teams * shader::kPanelRows);
  // Base 3 takes its last slice from all of the others' words.
  const bool is_base_3 = weight_format(kind.type).compact.packing == Packing::kBase3;
  Variant variant = product_variant(kVectorProductShader, threads, kind);
  variant.add({panels,
               std::min(slices, is_base_3 && sums <= 2 ? 8
                                : sums > 2             ? 2
                                                       : 4),
               round_blocks});
  variant.lanes = choose_lanes(stream, sums > 1 ? 8 : 16, threads);
  return {variant, kind.has_up ? all_panels : divide_up(all_panels, panels)};
}

// Every subgroup must have whole matrices, and a matrix's depth must lie within a sub-block.
bool fits_matrices(const MatrixShape& shape, const ProductKind& kind) {
  const int thread_results = kind.tile_tokens * shader::kTileRows / kTileThreads;
  return weight_format(kind.type).is_quantized() &&
         16 * sub_block_slices(kind.type) >= shape.depth &&
         thread_results * shape.lanes >= shape.tokens * shape.rows;
}

}  // namespace

int choose_tile_tokens(Stream& stream, int tokens) {
  if (tokens <= 1) return 1;
  // Intel's older GPUs unpack each byte into a register, and have room only for small tiles.
  const bool is_narrow = stream.card().is_intel && !stream.card().has_fast_dots;
  const int vector_tokens = is_narrow ? 2 : kMostVectorTokens;
  const int most_tokens = is_narrow ? kLeastTileTokens : kMostTileTokens;
  const int estimate = tokens <= 2 * vector_tokens ? vector_tokens : most_tokens;
  const int wanted = stream.tuned(KnobId::kTileTokens).value_or(estimate);
  const auto all = static_cast<int>(std::bit_ceil<unsigned>(tokens));
  if (wanted <= kMostVectorTokens && tokens <= kLeastTileTokens) return std::min(wanted, all);
  return std::max(std::min(wanted, all), kLeastTileTokens);
}

ProductVariant choose_product(Stream& stream, const ProductKind& kind) {
  if (kind.tile_tokens <= kMostVectorTokens) return choose_vector_product(stream, kind);
  const int row_groups = divide_up(kind.rows, shader::kTileRows / (kind.has_up ? 2 : 1));
  const Card& card = stream.card();
  if (card.matrices && fits_matrices(*card.matrices, kind) &&
      stream.tuned(KnobId::kCooperative).value_or(card.is_software ? 0 : 1) != 0) {
    const MatrixShape& shape = *card.matrices;
    Variant variant = product_variant(kCooperativeProductShader, kTileThreads, kind);
    variant.add({shape.tokens, shape.rows, shape.depth, shape.lanes});
    variant.lanes = shape.lanes;
    variant.has_full_subgroups = true;
    return {variant, row_groups};
  }
  Variant variant = product_variant(kTileProductShader, kTileThreads, kind);
  variant.lanes = choose_lanes(stream, 8, kTileThreads);
  return {variant, row_groups};
}

}  // namespace ternd::vulkan
