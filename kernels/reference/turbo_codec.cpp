#include "kernels/reference/turbo_codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "kernels/check.h"
#include "kernels/kv_layout.h"
#include "kernels/reference/attention.h"
#include "kernels/turbo_format.h"

namespace ternd::turbo {
namespace {

bool is_prime(int number) {
  for (int divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 1;
}

// The smallest order that leaves a power of two, or 0. Paley's needs a prime that is 3 modulo 4.
int paley_order(int head_size) {
  const int odd = head_size >> std::countr_zero(static_cast<unsigned>(head_size));
  if (odd == 1) return 1;
  for (int order = 4 * odd; order <= head_size; order *= 2) {
    if (is_prime(order - 1)) return order;
  }
  return 0;
}

std::vector<float> paley_matrix(int order) {
  const int prime = order - 1;
  std::vector<bool> is_square(order);
  for (int root = 0; root < prime; ++root) is_square[root * root % prime] = true;
  std::vector<float> matrix;
  for (int row = 0; row < order; ++row) {
    for (int column = 0; column < order; ++column) {
      const bool is_plus = row == 0 || (column > 0 && is_square[(column - row + prime) % prime]);
      matrix.push_back((is_plus ? 1.0F : -1.0F) / std::sqrt(static_cast<float>(order)));
    }
  }
  return matrix;
}

// Calls visit(byte, shift, width, from) for each field of a code, which holds its bits from `from`.
template <int kBits, typename Visit>
[[gnu::always_inline]] inline void for_fields(int lane, int depth, const Visit& visit) {
  const int byte = lane % 8 * 4 + depth % 4;
  const int quad = depth / 4;
  const int nibble = lane / 8 * 4;
  if constexpr (kBits == 8) {
    visit((quad * 2 + lane / 8) * kVectorBytes + byte, 0, 8, 0);
  } else if constexpr (kBits == 2) {
    visit(quad / 2 * kVectorBytes + byte, nibble + quad % 2 * 2, 2, 0);
  } else if (kBits == 4 || quad < 3) {
    visit(quad * kVectorBytes + byte, nibble, kBits, 0);
  } else {
    for (int bit = 0; bit < 3; ++bit) visit(bit * kVectorBytes + byte, nibble + 3, 1, bit);
  }
}

// Visits the fields of every code of a token, as visit(dimension, byte of the strip, shift, width,
// from).
template <int kBits, typename Visit>
void for_token_fields(Side side, int head_size, int token, const Visit& visit) {
  for (int first = 0; first < head_size; first += kBlockSize) {
    const int block = kStripScaleBytes + first * kStripTokens * kBits / 8;
    const auto visit_code = [&](int k, int lane, int depth) __attribute__((always_inline)) {
      for_fields<kBits>(lane, depth, [&](int byte, int shift, int width, int from) {
        visit(first + k, block + byte, shift, width, from);
      });
    };
    if (side == Side::kKeys) {
#pragma GCC unroll 16
      for (int k = 0; k < kBlockSize; ++k) visit_code(k, token, k);
    } else {
#pragma GCC unroll 16
      for (int k = 0; k < kBlockSize; ++k) visit_code(k, k, token);
    }
  }
}

template <typename Visit>
void for_token_fields(Side side, int bits, int head_size, int slot, const Visit& visit) {
  const int token = static_cast<int>(static_cast<unsigned>(slot) % kStripTokens);
  switch (bits) {
    case 2: return for_token_fields<2>(side, head_size, token, visit);
    case 3: return for_token_fields<3>(side, head_size, token, visit);
    case 4: return for_token_fields<4>(side, head_size, token, visit);
    default: return for_token_fields<8>(side, head_size, token, visit);
  }
}

}  // namespace

bool HeadRotation::exists(int head_size) { return paley_order(head_size) > 0; }

HeadRotation::HeadRotation(int head_size, Hadamard hadamard)
    : hadamard_(hadamard), blocks_(paley_order(head_size)), signs_(head_size) {
  TERND_CHECK(blocks_ > 0 && head_size <= kMaxHeadSize);
  std::mt19937 random;  // the standard fixes its output
  for (float& sign : signs_) sign = random() % 2 == 0 ? 1 : -1;
  if (blocks_ > 1) paley_ = paley_matrix(blocks_);
}

void HeadRotation::apply(float* head) const {
  for (size_t k = 0; k < signs_.size(); ++k) head[k] *= signs_[k];
  hadamard_(head, head_size(), head_size() / blocks_);
  if (blocks_ > 1) mix_blocks(head, false);
}

void HeadRotation::undo(float* head) const {
  if (blocks_ > 1) mix_blocks(head, true);
  hadamard_(head, head_size(), head_size() / blocks_);
  for (size_t k = 0; k < signs_.size(); ++k) head[k] *= signs_[k];
}

void HeadRotation::mix_blocks(float* head, bool transposed) const {
  const int size = head_size() / blocks_;
  float mixed[kMaxHeadSize] = {};
  for (int to = 0; to < blocks_; ++to) {
    for (int from = 0; from < blocks_; ++from) {
      const float factor = paley_[transposed ? from * blocks_ + to : to * blocks_ + from];
      for (int k = 0; k < size; ++k) mixed[to * size + k] += factor * head[from * size + k];
    }
  }
  std::copy_n(mixed, head_size(), head);
}

// It keeps eight partial sums, so that the compiler may use vectors.
float squared_length(std::span<const float> values) {
  float sums[8] = {};
  for (size_t k = 0; k < values.size(); k += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += values[k + lane] * values[k + lane];
  }
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

float encode(int bits, std::span<const float> head, uint8_t* codes) {
  const size_t size = head.size();
  const std::span<const int8_t> levels = levels_of(bits);
  const float energy = squared_length(head);
  const float step =
      std::sqrt(energy / static_cast<float>(size)) * largest_deviation(bits) / kLargestLevel;
  int32_t indices[kMaxHeadSize];
  std::fill_n(indices, size, 0);
  for (size_t i = 1; i < levels.size(); ++i) {
    const float threshold = step * static_cast<float>(levels[i - 1] + levels[i]) / 2;
    for (size_t k = 0; k < size; ++k) indices[k] += head[k] > threshold ? 1 : 0;
  }
  int level_energy = 0;
  for (size_t k = 0; k < size; ++k) {
    codes[k] = static_cast<uint8_t>(indices[k]);
    level_energy += levels[indices[k]] * levels[indices[k]];
  }
  return std::sqrt(energy / static_cast<float>(level_energy));
}

int level(int bits, uint8_t code) {
  return bits == kPreciseBits ? static_cast<int8_t>(code) : levels_of(bits)[code];
}

void write_token(Side side, int bits, std::span<const uint8_t> codes, float factor, int slot,
                 std::byte* tile) {
  const int size = static_cast<int>(codes.size());
  auto* strip = reinterpret_cast<uint8_t*>(tile + slot / kStripTokens * strip_bytes(bits, size));
  const Half scale = float_to_half(
      std::clamp(factor / kScaleUnit, -reference::kLargestCached, reference::kLargestCached));
  std::memcpy(strip + slot % kStripTokens * sizeof scale, &scale, sizeof scale);
  const uint8_t* source = codes.data();
  for_token_fields(side, bits, size, slot, [=](int k, int byte, int shift, int width, int from) {
    const int mask = (1 << width) - 1;
    strip[byte] = (strip[byte] & ~(mask << shift)) | ((source[k] >> from & mask) << shift);
  });
}

float read_token(Side side, int bits, const std::byte* tile, int slot, std::span<int> levels) {
  const int size = static_cast<int>(levels.size());
  const auto* strip =
      reinterpret_cast<const uint8_t*>(tile + slot / kStripTokens * strip_bytes(bits, size));
  uint8_t codes[kMaxHeadSize] = {};
  for_token_fields(side, bits, size, slot, [&](int k, int byte, int shift, int width, int from) {
    codes[k] |= (strip[byte] >> shift & ((1 << width) - 1)) << from;
  });
  for (int k = 0; k < size; ++k) levels[k] = level(bits, codes[k]);
  Half scale = 0;
  std::memcpy(&scale, strip + slot % kStripTokens * sizeof scale, sizeof scale);
  return half_to_float(scale) * kScaleUnit;
}

}  // namespace ternd::turbo
