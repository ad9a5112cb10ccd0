#pragma once

#include <optional>

#include "kernels/vulkan/stream.h"

// Which shader multiplies, and in what shape. No choice here changes a result.
namespace ternd::vulkan {

struct ProductKind {
  WeightType type = WeightType::kF32;
  int rows = 0;
  int columns = 0;
  std::optional<Gating> gating;
  bool has_up = false;
  int tile_tokens = 1;
  int tiles = 1;
};

struct ProductVariant {
  Variant variant;
  int row_groups;
};

// The tokens of a tile, for a product that has so many for each matrix or expert.
int choose_tile_tokens(Stream& stream, int tokens);

ProductVariant choose_product(Stream& stream, const ProductKind& kind);

}  // namespace ternd::vulkan
