#include "kernels/cpu/turbo_pages.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/turbo_format.h"

namespace ternd::cpu {
namespace {

using turbo::kPreciseBits;
using turbo::kSinkTokens;
using turbo::Side;

static_assert(kSinkTokens == turbo::kStripTokens);

constexpr Side kSides[] = {Side::kKeys, Side::kValues};

// std::complex's product checks for NaN, in a library call.
std::complex<float> times(std::complex<float> a, std::complex<float> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

int tile_number(int kv_head, Side side) { return 2 * kv_head + static_cast<int>(side); }

bool ends_run(const Piece& piece) {
  return piece.first_row + piece.rows == piece.run->first_row + piece.run->rows;
}

}  // namespace

void TurboPages::begin(const Batch& batch, std::span<const Piece> pieces, const KvLayer& cache,
                       int group) {
  batch_ = &batch;
  pieces_ = pieces;
  cache_ = cache;
  group_ = group;
  const KvLayout& layout = cache.layout;
  rotation_ =
      &rotations_.try_emplace(layout.head_size, layout.head_size, kernels_.hadamard).first->second;
  queries_ = query_memory_.reserve<turbo::Query>(std::ssize(batch.tokens) * layout.heads * group);
  const int64_t piece_bytes = layout.tiles() * layout.precise_tile_bytes();
  const int64_t spills = std::ssize(pieces) - std::ssize(batch.runs);
  std::byte* memory = cache.turbo.spills ? address(*cache.turbo.spills)
                                         : tile_memory_.reserve<std::byte>(spills * piece_bytes);
  spilled_.clear();
  for (const Piece& piece : pieces) {
    spilled_.push_back(ends_run(piece) ? nullptr : std::exchange(memory, memory + piece_bytes));
  }
}

// A run that leaves its page overwrites the tail, which its first rows still need.
void TurboPages::rescue_tails(int kv_head) const {
  for (int index = 0; index < std::ssize(pieces_); ++index) {
    const Piece& piece = pieces_[index];
    if (ends_run(piece) || batch_->positions[piece.first_row] % kPageTokens == 0) continue;
    for (const Side side : kSides) {
      std::memcpy(precise_tile(index, kv_head, side), tail_tile(*piece.run, kv_head, side),
                  cache_.layout.precise_tile_bytes());
    }
  }
}

void TurboPages::store(int piece, int row, int kv_head, float* key, float* value) const {
  const Constants head = constants(kv_head);
  const size_t size = cache_.layout.head_size;
  float centred[kMaxHeadSize];
  std::copy_n(key, size, centred);
  subtract_key_bias(head.key_bias, batch_->positions[row], centred);
  for (size_t k = 0; k < size; ++k) {
    centred[k] /= head.key_scales[k];
    key[k] /= head.key_scales[k];
    value[k] /= head.value_scales[k];
  }
  // Some models park their attention on full stops, whose keys lack the bias that all others have.
  const bool keeps_bias =
      turbo::squared_length({key, size}) < turbo::squared_length({centred, size});
  store_side(Side::kKeys, piece, row, kv_head, keeps_bias ? key : centred, keeps_bias ? -1 : 1);
  store_side(Side::kValues, piece, row, kv_head, value, 1);
}

void TurboPages::subtract_key_bias(const float* bias, Position position, float* key) const {
  const KeyBias& rope = cache_.turbo.bias;
  const turbo::BiasAngles angles = bias_angles();
  const float* page = angles.pages + int64_t{position / kPageTokens} * angles.width;
  const float* slot = angles.slots + position % kPageTokens;
  for (int pair = 0; pair < rope.pairs.count; ++pair) {
    const int k = 2 * pair;
    const int real = rope.pairs.real(pair);
    const int imaginary = rope.pairs.imaginary(pair);
    std::complex<float> turned = times({bias[real], bias[imaginary]}, {page[k], page[k + 1]});
    if (k >= angles.first_exact && k < angles.end_exact) {
      turned = times(turned, {slot[k * kPageTokens], -slot[(k + 1) * kPageTokens]});
    }
    key[real] -= turned.real();
    key[imaginary] -= turned.imag();
  }
  for (int k = 2 * rope.pairs.count; k < cache_.layout.head_size; ++k) key[k] -= bias[k];
}

void TurboPages::store_side(Side side, int piece, int row, int kv_head, float* head,
                            float sign) const {
  const KvLayout& layout = cache_.layout;
  const size_t size = layout.head_size;
  const Position position = batch_->positions[row];
  const int slot = position % kPageTokens;
  rotation_->apply(head);

  uint8_t codes[kMaxHeadSize];
  const auto write = [&](int bits, float scale, std::byte* tile) {
    turbo::write_token(side, bits, {codes, size}, sign * scale, slot, tile);
  };
  const float precise_scale =
      kernels_.quantize(head, layout.head_size, reinterpret_cast<int8_t*>(codes));
  write(kPreciseBits, precise_scale, precise_tile(piece, kv_head, side));
  if (position < kSinkTokens) {
    return write(kPreciseBits, precise_scale, sink_strip(*pieces_[piece].run, kv_head, side));
  }
  const int bits = code_bits(side == Side::kKeys ? layout.key_type : layout.value_type);
  write(bits, bits == kPreciseBits ? precise_scale : turbo::encode(bits, {head, size}, codes),
        packed_tile(piece, position / kPageTokens, kv_head, side));
}

void TurboPages::prepare_query(int row, int query_head, float* query) const {
  const int size = cache_.layout.head_size;
  const int kv_head = query_head / group_;
  const Constants head = constants(kv_head);
  const RopePairs& pairs = cache_.turbo.bias.pairs;
  turbo::Query& prepared =
      queries_[(kv_head * std::ssize(batch_->tokens) + row) * group_ + query_head % group_];

  const float scale = 1 / std::sqrt(static_cast<float>(size));
  for (int k = 0; k < size; ++k) query[k] *= scale;
  std::fill_n(prepared.bias_products, cache_.turbo.bias.width(), 0.0F);
  for (int pair = 0; pair < pairs.count; ++pair) {
    const int real = pairs.real(pair);
    const int imaginary = pairs.imaginary(pair);
    const std::complex<float> product =
        times({query[real], -query[imaginary]}, {head.key_bias[real], head.key_bias[imaginary]});
    prepared.bias_products[2 * pair] = product.real();
    prepared.bias_products[2 * pair + 1] = product.imag();
  }
  prepared.unturned_bias_product = std::inner_product(query + 2 * pairs.count, query + size,
                                                      head.key_bias + 2 * pairs.count, 0.0F);
  for (int k = 0; k < size; ++k) query[k] *= head.key_scales[k];
  rotation_->apply(query);
  prepared.scale = kernels_.quantize(query, size, prepared.integers);
  prepared.sum = std::accumulate(prepared.integers, prepared.integers + size, 0);
  prepared.first_seen = cache_.rule.first_seen(*batch_, row);
  prepared.last_seen = cache_.rule.last_seen(*batch_, row);
}

void TurboPages::attend(const Range& range, const PartialAttention& result) const {
  const KvLayout& layout = cache_.layout;
  const Piece& piece = pieces_[range.piece];
  const int own_page = batch_->positions[piece.first_row] / kPageTokens;
  const int key_bits = code_bits(layout.key_type);
  const int value_bits = code_bits(layout.value_type);
  const int head = range.kv_head;

  turbo::Tile tiles[kSpanPages + 1];
  int count = 0;
  for (int index = range.first_page; index < range.first_page + range.page_count; ++index) {
    if (index == own_page) {
      tiles[count++] = {precise_tile(range.piece, head, Side::kKeys),
                        precise_tile(range.piece, head, Side::kValues),
                        kPreciseBits,
                        kPreciseBits,
                        index * kPageTokens,
                        kPageTokens};
      continue;
    }
    turbo::Tile tile{packed_tile(range.piece, index, head, Side::kKeys),
                     packed_tile(range.piece, index, head, Side::kValues),
                     key_bits,
                     value_bits,
                     index * kPageTokens,
                     kPageTokens};
    if (index == 0) {
      tiles[count++] = {sink_strip(*piece.run, head, Side::kKeys),
                        sink_strip(*piece.run, head, Side::kValues),
                        kPreciseBits,
                        kPreciseBits,
                        0,
                        kSinkTokens};
      tile.keys += turbo::strip_bytes(key_bits, layout.head_size);
      tile.values += turbo::strip_bytes(value_bits, layout.head_size);
      tile.first += kSinkTokens;
      tile.tokens -= kSinkTokens;
    }
    tiles[count++] = tile;
  }
  kernels_.attend_turbo(
      {.queries = queries_ + head * std::ssize(batch_->tokens) * group_ + range.first_query,
       .query_count = range.queries,
       .tiles = tiles,
       .tile_count = count,
       .head_size = layout.head_size,
       .bias = bias_angles()},
      result);
}

void TurboPages::restore_output(int kv_head, float* output) const {
  rotation_->undo(output);
  const float* scales = constants(kv_head).value_scales;
  for (int k = 0; k < cache_.layout.head_size; ++k) output[k] *= scales[k];
}

TurboPages::Constants TurboPages::constants(int kv_head) const {
  const TurboLayer& layer = cache_.turbo;
  const int first = kv_head * cache_.layout.head_size;
  return {address<float>(layer.bias.means) + first, address<float>(layer.key_scales) + first,
          address<float>(layer.value_scales) + first};
}

turbo::BiasAngles TurboPages::bias_angles() const {
  const KeyBias& bias = cache_.turbo.bias;
  return {address<float>(bias.page_angles), address<float>(bias.slot_angles), bias.width(),
          2 * bias.first_exact_pair, 2 * bias.end_exact_pair};
}

// The copy with this number, among copies of this size in the pages that start at `table`.
std::byte* TurboPages::precise_copy(int table, int number, int64_t bytes) const {
  const int per_page = static_cast<int>(cache_.page_stride / bytes);
  const PageId page = batch_->pages[table + number / per_page];
  return address(cache_.turbo.pool) + page * cache_.page_stride + number % per_page * bytes;
}

std::byte* TurboPages::packed_tile(int piece, int page_index, int kv_head, Side side) const {
  const KvLayout& layout = cache_.layout;
  const PageId id = batch_->page_of(*pieces_[piece].run, cache_.window_page, page_index);
  return address(cache_.first_page) + id * cache_.page_stride + kv_head * layout.head_bytes() +
         (side == Side::kKeys ? 0 : layout.key_bytes());
}

std::byte* TurboPages::sink_strip(const Batch::Run& run, int kv_head, Side side) const {
  return precise_copy(run.precise_table, cache_.turbo.first_strip + tile_number(kv_head, side),
                      cache_.layout.precise_strip_bytes());
}

std::byte* TurboPages::tail_tile(const Batch::Run& run, int kv_head, Side side) const {
  return precise_copy(run.precise_table + cache_.turbo.lead_pages,
                      cache_.turbo.first_tile + tile_number(kv_head, side),
                      cache_.layout.precise_tile_bytes());
}

std::byte* TurboPages::precise_tile(int piece, int kv_head, Side side) const {
  if (spilled_[piece] == nullptr) return tail_tile(*pieces_[piece].run, kv_head, side);
  return spilled_[piece] + tile_number(kv_head, side) * cache_.layout.precise_tile_bytes();
}

}  // namespace ternd::cpu
