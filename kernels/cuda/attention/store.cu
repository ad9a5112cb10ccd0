#include <algorithm>
#include <numbers>

#include "kernels/cuda/attention/encode.cuh"

// Norms and RoPE, with a warp to a head. Keys and values go to their pages, and queries to scratch
// memory as the halves that attention multiplies.
namespace ternd::cuda::flash {
namespace {

constexpr int kStoreWarps = 4;

// A query's largest half, which leaves room for 28 powers of two below it.
constexpr float kLargestQuery = 0x1p14F;

struct HeadSource {
  const float* rows;
  const float* norm_weights;  // or null
  float epsilon;
  int width;

  bool operator==(const HeadSource&) const = default;
};

struct StoreParameters {
  Layer layer;
  HeadSource sources[3];  // keys, values and queries
  const float* angles;
  int rope_pairs;
  bool rope_adjacent;
  Codebook codebooks[2];
  int first_warp;  // beyond the keys and values, if there are none
  LaunchClock* clock;

  bool operator==(const StoreParameters&) const = default;
};

constexpr int kQueries = 2;

// A dimension's part in RoPE.
struct PairMember {
  int pair;
  bool is_imaginary;
  int partner;
};

__device__ __forceinline__ PairMember pair_member(int dimension, int pairs, bool adjacent) {
  if (adjacent) return {dimension / 2, dimension % 2 == 1, dimension ^ 1};
  if (dimension < pairs) return {dimension, false, dimension + pairs};
  return {dimension - pairs, true, dimension - pairs};
}

// One part of a complex product.
__device__ __forceinline__ float turn(const PairMember& member, float own, float partner,
                                      float cosine, float sine) {
  return own * cosine + partner * (member.is_imaginary ? sine : -sine);
}

// What a warp reads for any head, gathered before it waits for any of it.
template <typename Head>
struct Inputs {
  Head head;
  Head norm_weights;
  Head cosines;
  Head sines;
  Head scales;
  Head means;
};

template <typename Head>
__device__ __forceinline__ Inputs<Head> load_inputs(const StoreParameters& p, int kind, int row,
                                                    int index, int key_head) {
  const Layer& layer = p.layer;
  const HeadSource& source = p.sources[kind];
  const int size = layer.head_size;
  Inputs<Head> inputs{Head::load(source.rows + int64_t{row} * source.width + index * size, size)};
  if (layer.pages.is_turbo) {
    inputs.scales =
        Head::load(layer.scales[kind == kValues ? kValues : kKeys] + key_head * size, size);
    inputs.means = Head::load(layer.bias.means + key_head * size, size);
  }
  if (source.norm_weights != nullptr) inputs.norm_weights = Head::load(source.norm_weights, size);
  if (kind == kValues) return inputs;
  Head::for_dimensions(2 * p.rope_pairs, [&](int j, int dimension) {
    const float* angles = p.angles + int64_t{row} * 2 * p.rope_pairs;
    const int pair = pair_member(dimension, p.rope_pairs, p.rope_adjacent).pair;
    inputs.cosines[j] = angles[pair];
    inputs.sines[j] = angles[p.rope_pairs + pair];
  });
  return inputs;
}

template <typename Head>
__device__ __forceinline__ void normalise_and_rotate(const StoreParameters& p, int kind,
                                                     Inputs<Head>& inputs, float* exchange) {
  const int size = p.layer.head_size;
  const HeadSource& source = p.sources[kind];
  Head& head = inputs.head;
  if (source.norm_weights != nullptr) {
    const float scale = 1 / sqrtf(squared_length(head) / static_cast<float>(size) + source.epsilon);
    Head::for_dimensions(size,
                         [&](int j, int) { head[j] = head[j] * scale * inputs.norm_weights[j]; });
  }
  if (kind == kValues) return;
  share_head(head, exchange, size);
  Head::for_dimensions(2 * p.rope_pairs, [&](int j, int dimension) {
    const PairMember member = pair_member(dimension, p.rope_pairs, p.rope_adjacent);
    head[j] = turn(member, head[j], exchange[member.partner], inputs.cosines[j], inputs.sines[j]);
  });
}

// The halves that a page's cosines and sines are multiplied by, pair after pair. Gives the product
// over the dimensions that RoPE leaves alone.
template <typename Head>
__device__ __forceinline__ float multiply_bias(const Layer& layer, const Inputs<Head>& inputs,
                                               float* exchange, Head& products) {
  const Bias& bias = layer.bias;
  float* means = exchange + layer.head_size;
  store_head(inputs.means, means, layer.head_size);
  share_head(inputs.head, exchange, layer.head_size);
  float unturned = 0;
  Head::for_dimensions(layer.head_size, [&](int j, int k) {
    if (k >= 2 * bias.pairs) {
      unturned = fmaf(inputs.head[j], inputs.means[j], unturned);
      return;
    }
    const int real = bias.pairs_adjacent ? k & ~1 : k / 2;
    const int imaginary = real + (bias.pairs_adjacent ? 1 : bias.pairs);
    products[j] = k % 2 == 0
                      ? exchange[real] * means[real] + exchange[imaginary] * means[imaginary]
                      : exchange[imaginary] * means[real] - exchange[real] * means[imaginary];
  });
  return warp_sum(unturned);
}

template <typename Head>
__device__ __forceinline__ void write_query(const Layer& layer, const Head& head,
                                            const Head& products, float unturned, std::byte* to) {
  const int size = layer.head_size;
  const float largest = fmaxf(fmaxf(largest_magnitude(head), largest_magnitude(products)),
                              reference::kSmallestMagnitude);
  const float multiplier = kLargestQuery / largest;
  auto* halves = reinterpret_cast<Half*>(to + sizeof(QueryHeader));
  Head::for_dimensions(size, [&](int j, int k) { halves[k] = to_half(head[j] * multiplier); });
  Head::for_dimensions(layer.bias.padded_width(),
                       [&](int j, int k) { halves[size + k] = to_half(products[j] * multiplier); });
  if (lane_index() > 0) return;
  const float scale = std::numbers::log2e_v<float> / sqrtf(static_cast<float>(size));
  const bool has_groups = !layer.pages.is_turbo && layer.pages.formats[kKeys].bits == 8;
  *reinterpret_cast<QueryHeader*>(to) = {
      largest / kLargestQuery * scale * (has_groups ? kCodeUnit : 1), unturned * scale};
}

// The key less its bias, turned to its position.
template <typename Head>
__device__ __forceinline__ Head centre_key(const Layer& layer, const Inputs<Head>& inputs,
                                           Position position, float* exchange) {
  const Bias& bias = layer.bias;
  share_head(inputs.means, exchange, layer.head_size);
  Head turned = inputs.means;
  Head::for_dimensions(2 * bias.pairs, [&](int j, int dimension) {
    const PairMember member = pair_member(dimension, bias.pairs, bias.pairs_adjacent);
    const int k = 2 * member.pair;
    const float* page = bias.page_angles + int64_t{position / kPageTokens} * bias.width + k;
    const float* slot = bias.slot_angles + k * kPageTokens + position % kPageTokens;
    const bool is_exact = bias.is_exact(member.pair);
    const float cosine = is_exact ? slot[0] : 1;
    const float sine = is_exact ? -slot[kPageTokens] : 0;
    turned[j] = turn(member, turned[j], exchange[member.partner], page[0] * cosine - page[1] * sine,
                     page[0] * sine + page[1] * cosine);
  });
  Head::for_dimensions(layer.head_size,
                       [&](int j, int) { turned[j] = inputs.head[j] - turned[j]; });
  return turned;
}

// Gives -1 for a key that keeps its bias, and otherwise 1.
template <typename Head>
__device__ __forceinline__ float centre_and_scale(const Layer& layer, Side side, Position position,
                                                  Inputs<Head>& inputs, float* exchange) {
  Head centred = side == kKeys ? centre_key(layer, inputs, position, exchange) : inputs.head;
  Head::for_dimensions(layer.head_size, [&](int j, int) {
    const float inverse = 1 / inputs.scales[j];
    centred[j] *= inverse;
    inputs.head[j] *= inverse;
  });
  if (side == kKeys && squared_length(inputs.head) < squared_length(centred)) return -1;
  inputs.head = centred;
  return 1;
}

template <typename Head>
__device__ __forceinline__ void spill_tail(const TileFinder& finder, const RowPlan& row) {
#pragma unroll 1
  for (int slot = row.place.position % kPageTokens; slot < row.tail_end; ++slot) {
    TokenWriter<Head>(finder.side, finder.layer.head_size, slot)
        .copy_bytes(finder.precise_strip(finder.tail(), slot),
                    finder.precise_strip(finder.spilled(row.tail_spill), slot));
  }
}

template <typename Head>
__device__ __forceinline__ void write_token(const StoreParameters& p, const TileFinder& finder,
                                            const RowPlan& row, const Head& head, float sign) {
  const Position position = row.place.position;
  const int slot = position % kPageTokens;
  const TokenWriter<Head> writer(finder.side, p.layer.head_size, slot);
  const int bits = finder.format().bits;
  std::byte* tile = finder.packed(position / kPageTokens);
  std::byte* strip = tile + slot / kStripTokens * finder.format().strip_bytes;
  if (bits == 16) return writer.write_halves(head, strip);
  if (!p.layer.pages.is_turbo) return writer.write_groups(head, strip);

  std::byte* precise = finder.precise(slot);
  const float largest = largest_magnitude(head);
  spill_tail<Head>(finder, row);
  writer.write_bytes(head, largest, sign, precise);
  const bool is_sink = position < turbo::kSinkTokens;
  if (is_sink || bits == turbo::kPreciseBits) {
    writer.write_bytes(head, largest, sign, is_sink ? finder.sink() : strip);
  } else {
    writer.write_planes(head, p.codebooks[finder.side], bits, sign, tile);
  }
}

// A row's warps take its key heads, then its value heads and then its query heads.
template <typename Head>
__global__ void __launch_bounds__(kStoreWarps* kWarpLanes, 32 / Head::kLaneValues)
    store_heads(const __grid_constant__ Large<StoreParameters> p) {
  TERND_SHARED(float[kStoreWarps][2 * Head::kLaneValues * kWarpLanes], exchanges);
  const LaunchScope scope(p.clock);
  float* exchange = exchanges[warp_index()];
  const Layer& layer = p.layer;
  const int row = static_cast<int>(blockIdx.x);
  const int number =
      p.first_warp + static_cast<int>(blockIdx.y) * kStoreWarps + uniform_warp_index();
  if (number >= (2 + layer.group) * layer.heads) return;
  const int kind = min(number / layer.heads, kQueries);
  const int index = number - kind * layer.heads;
  const int key_head = kind == kQueries ? index / layer.group : index;
  const Side side = kind == kValues ? kValues : kKeys;

  const RowPlan plan = layer.row_plans[row];
  Inputs<Head> inputs = load_inputs<Head>(p, kind, row, index, key_head);
  normalise_and_rotate(p, kind, inputs, exchange);
  Head products;
  float unturned = 0;
  float sign = 1;
  if (layer.pages.is_turbo) {
    if (kind == kQueries) {
      unturned = multiply_bias(layer, inputs, exchange, products);
      Head::for_dimensions(layer.head_size,
                           [&](int j, int) { inputs.head[j] *= inputs.scales[j]; });
    } else {
      sign = centre_and_scale(layer, side, plan.place.position, inputs, exchange);
    }
    apply_mixing(inputs.head, layer, exchange);
  }
  if (kind == kQueries) {
    write_query(layer, inputs.head, products, unturned,
                layer.query(key_head, row * layer.group + index % layer.group));
  } else {
    write_token(p, {layer, plan.place, key_head, side}, plan, inputs.head, sign);
  }
}

HeadSource head_source(const Rows& rows, const std::optional<Norm>& norm) {
  if (!norm) return {.rows = address(rows), .width = rows.width};
  return {address(rows), address<float>(norm->weights), norm->epsilon, rows.width};
}

Codebook codebook(const TileFormat& format) {
  Codebook result{};
  if (format.bits >= turbo::kPreciseBits) return result;
  const std::span<const int8_t> levels = turbo::levels_of(format.bits);
  result.unit = turbo::largest_deviation(format.bits) / turbo::kLargestLevel;
  std::copy(levels.begin(), levels.end(), result.levels);
  return result;
}

}  // namespace

void launch_store(Stream& stream, const Layer& layer, const AttentionInput& input) {
  const int first_warp = input.keys.count == 0 ? 2 * layer.heads : 0;
  const int blocks = divide_up((2 + layer.group) * layer.heads - first_warp, kStoreWarps);
  const Geometry geometry{{layer.rows, blocks}, kStoreWarps * kWarpLanes};
  const StoreParameters p{
      .layer = layer,
      .sources = {head_source(input.keys, input.key_norm),
                  head_source(input.values, input.value_norm),
                  head_source(input.queries, input.query_norm)},
      .angles = address(input.rotation.angles),
      .rope_pairs = input.rotation.angles.width / 2,
      .rope_adjacent = input.rotation.pairs_adjacent,
      .codebooks = {codebook(layer.pages.formats[kKeys]), codebook(layer.pages.formats[kValues])},
      .first_warp = first_warp};
  if (layer.has_large_heads()) return launch(stream, store_heads<LargeHead>, geometry, p);
  launch(stream, store_heads<OrdinaryHead>, geometry, p);
}

}  // namespace ternd::cuda::flash
