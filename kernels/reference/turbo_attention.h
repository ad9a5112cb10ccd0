#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/kv_layout.h"
#include "kernels/reference/attention.h"

// Attention in the rotated domain, on bytes: queries and each tile's weights are rounded to int8.
namespace ternd::turbo {

struct Query {
  int8_t integers[kMaxHeadSize];
  // For each RoPE pair, conj(query) * key bias, as (real, imaginary); zeros pad the angles' width.
  float bias_products[kMaxHeadSize];
  float unturned_bias_product;  // over the values that RoPE leaves alone
  float scale;
  int32_t sum;  // of the integers
  Position first_seen;
  Position last_seen;
};

// Whole strips of one page.
struct Tile {
  const std::byte* keys;
  const std::byte* values;
  int key_bits;
  int value_bits;
  Position first;
  int tokens;
};

// KeyBias in plain memory.
struct BiasAngles {
  const float* pages;
  const float* slots;
  int width;
  int first_exact;
  int end_exact;
};

// Queries of one sequence and key head, in the order of their positions.
struct Span {
  const Query* queries;
  int query_count;
  const Tile* tiles;
  int tile_count;
  int head_size;
  BiasAngles bias;
};

void attend(const Span& span, const PartialAttention& result);

}  // namespace ternd::turbo
