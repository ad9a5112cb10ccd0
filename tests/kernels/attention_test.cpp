#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "kernels/key_bias_angles.h"
#include "kernels/reference/elementwise.h"
#include "tests/kernels/sequence_cache.h"

namespace ternd::test {
namespace {

using cpu::fastest_kernels;
using cpu::reference_kernels;
using testing::FloatNear;
using testing::Pointwise;

constexpr int kKvHeads = 2;
constexpr int kCachedTokens = 590;  // a span, a page of the next, and a part of one more
constexpr int kChecked = 3;         // rows that the slow exact computation covers

struct Shape {
  int head_size;
  int group;
  CacheType key_type;
  CacheType value_type;
};

class AttentionTest : public testing::TestWithParam<Shape> {
 protected:
  // The output of rows [first_attended, end), with the sequence cut into steps of `chunk` tokens.
  // Earlier rows only store their keys.
  std::vector<float> attend(const cpu::KernelSet& kernels, int threads, int chunk,
                            int first_attended = 0, int end = kCachedTokens) const {
    const Device device(kernels, threads);
    // All ones is NaN in f16: reading a slot that was never written would show.
    SequenceCache cache(device, {kKvHeads, size_, GetParam().key_type, GetParam().value_type},
                        kCachedTokens, 0xff);
    const Rotation rotation = prepare(device, cache.layer.turbo);

    const Rows queries = device.rows(queries_, query_width_);
    const Rows keys = device.rows(keys_, kv_width_);
    const Rows values = device.rows(values_, kv_width_);
    const Rows output = device.rows(kCachedTokens, query_width_);
    for (int first = 0; first < end;) {
      const bool attends = first >= first_attended;
      const int rows = std::min(chunk, (attends ? end : first_attended) - first);
      const Batch batch = cache.batch(first, rows);
      device->begin_step(batch);
      device->rotate_and_store(
          {.queries = queries.slice(first, rows),
           .keys = keys.slice(first, rows),
           .values = values.slice(first, rows),
           .rotation = {rotation.angles.slice(first, rows), rotation.pairs_adjacent}},
          cache.layer);
      if (attends)
        device->attend(queries.slice(first, rows), cache.layer, output.slice(first, rows), {});
      first += rows;
    }
    return device.read(output.slice(first_attended, end - first_attended));
  }

  virtual Rotation prepare(const Device& /*device*/, TurboLayer& /*constants*/) const { return {}; }
  virtual void rotate(std::span<float> /*head*/, Position /*position*/) const {}

  // Softmax in double precision, for the kChecked rows before `end`.
  std::vector<float> exact(int end) const {
    std::vector<float> output;
    for (int row = end - kChecked; row < end; ++row) {
      for (int head = 0; head < query_width_ / size_; ++head) append_exact(row, head, output);
    }
    return output;
  }

  void expect_equal_bits() const {
    const auto whole = attend(fastest_kernels(), 1, kCachedTokens);
    EXPECT_TRUE(attend(fastest_kernels(), 2, 1) == whole);
    EXPECT_TRUE(attend(fastest_kernels(), 3, 7) == whole);
    EXPECT_TRUE(attend(fastest_kernels(), 2, 100) == whole);
  }

  // Few enough rows for an emulator, in steps that make tiles of every size.
  void expect_equal_bits_across_a_page() const {
    constexpr int kFirst = kPageTokens - 8;
    constexpr int kEnd = kPageTokens + 6;
    const auto whole = attend(fastest_kernels(), 1, kEnd, kFirst, kEnd);
    for (const int chunk : {1, 3, 5}) {
      EXPECT_TRUE(attend(fastest_kernels(), 1, chunk, kFirst, kEnd) == whole) << chunk;
    }
  }

  const int size_ = GetParam().head_size;
  const int kv_width_ = kKvHeads * size_;
  const int query_width_ = GetParam().group * kv_width_;
  std::vector<float> queries_ =
      random_floats(static_cast<size_t>(query_width_) * kCachedTokens, 1, 6);
  std::vector<float> keys_ = random_floats(static_cast<size_t>(kv_width_) * kCachedTokens, 2);
  std::vector<float> values_ = random_floats(static_cast<size_t>(kv_width_) * kCachedTokens, 3);

 private:
  std::vector<float> rotated(const float* head, Position position) const {
    std::vector<float> copy(head, head + size_);
    rotate(copy, position);
    return copy;
  }

  void append_exact(int row, int head, std::vector<float>& output) const {
    const int kv_offset = head / GetParam().group * size_;
    const std::vector<float> query = rotated(&queries_[row * query_width_ + head * size_], row);
    std::vector<double> sums(size_);
    double total = 0;
    for (int token = 0; token <= row; ++token) {
      const std::vector<float> key = rotated(&keys_[token * kv_width_ + kv_offset], token);
      const double score = std::inner_product(query.begin(), query.end(), key.begin(), 0.0);
      const double weight = std::exp(score / std::sqrt(size_));
      total += weight;
      for (int k = 0; k < size_; ++k)
        sums[k] += weight * values_[token * kv_width_ + kv_offset + k];
    }
    for (const double sum : sums) output.push_back(static_cast<float>(sum / total));
  }
};

TEST_P(AttentionTest, ReferenceMatchesSoftmaxInDoublePrecision) {
  const bool is_f16 =
      GetParam().key_type == CacheType::kF16 && GetParam().value_type == CacheType::kF16;
  EXPECT_THAT(attend(reference_kernels(), 1, kCachedTokens, kCachedTokens - kChecked),
              Pointwise(FloatNear(is_f16 ? 1e-3F : 1.5e-2F), exact(kCachedTokens)));
}

TEST_P(AttentionTest, FastKernelsMatchTheReference) {
  constexpr int kFirst = kCachedTokens - 20;  // from one page into the next
  EXPECT_THAT(attend(fastest_kernels(), 2, kCachedTokens, kFirst),
              Pointwise(FloatNear(1e-5F), attend(reference_kernels(), 2, kCachedTokens, kFirst)));
}

TEST_P(AttentionTest, BitsDependOnNeitherChunkingNorThreads) { expect_equal_bits(); }

TEST_P(AttentionTest, BitsDoNotDependOnTheTile) { expect_equal_bits_across_a_page(); }

// Sixteen threads share these tiles' spans, whose results are too many to keep all at once.
TEST(DeepAttention, TilesThatTakeTurnsGiveTheBitsOfOneThread) {
  constexpr int kDepth = 9 * cpu::kSpanPages * kPageTokens;
  constexpr int kRows = 64;
  constexpr int kWidth = 32 * kMaxOrdinaryHeadSize;
  const auto attend = [&](int threads) {
    const Device device(fastest_kernels(), threads);
    const SequenceCache cache(device, {1, kMaxOrdinaryHeadSize}, kDepth, 0);
    const Rows keys =
        device.rows(random_floats(size_t{kDepth} * kMaxOrdinaryHeadSize, 1), kMaxOrdinaryHeadSize);
    const Batch whole = cache.batch(0, kDepth);
    device->begin_step(whole);
    device->rotate_and_store({keys, keys, keys}, cache.layer);
    const Batch last = cache.batch(kDepth - kRows, kRows);
    const Rows queries = device.rows(random_floats(size_t{kRows} * kWidth, 2), kWidth);
    const Rows output = device.rows(kRows, kWidth);
    device->begin_step(last);
    device->rotate_and_store({queries, keys.slice(0, kRows), keys.slice(0, kRows)}, cache.layer);
    device->attend(queries, cache.layer, output, {});
    return device.read(output);
  };
  if (&fastest_kernels() == &reference_kernels()) GTEST_SKIP() << "too slow on the scalar kernels";
  EXPECT_TRUE(attend(16) == attend(1));
}

// Loud channels, a bias in all keys but every fifth, and the constants that undo
// them. Half of a head is rotated: four fast pairs with little bias, then biased ones that turn
// within a page, and then biased ones that hardly do.
class TurboAttentionTest : public AttentionTest {
 protected:
  TurboAttentionTest() {
    for (int k = 0; k < kv_width_; ++k) {
      if (k % 29 == 0) scales_[k] = 20;
      means_[k] *= scales_[k];
    }
    for (int pair = 0; pair < pairs_.count; ++pair) {
      frequencies_.push_back(pair < kFirstExact ? 0.9F
                             : pair < kEndExact ? 0.3F / static_cast<float>(pair)
                                                : 1e-4F);
      for (int first = 0; first < kv_width_; first += size_) {
        const int real = first + pairs_.real(pair);
        const int imaginary = first + pairs_.imaginary(pair);
        scales_[imaginary] = scales_[real] = std::max(scales_[real], scales_[imaginary]);
        if (pair < kFirstExact) means_[real] = means_[imaginary] = 0;
      }
    }
    for (size_t i = 0; i < keys_.size(); ++i) {
      keys_[i] =
          keys_[i] * scales_[i % kv_width_] + (i / kv_width_ % 5 == 0 ? 0 : means_[i % kv_width_]);
      values_[i] *= scales_[i % kv_width_];
    }
    for (size_t i = 0; i < queries_.size(); ++i) {
      const size_t head = i % query_width_ / size_ / GetParam().group;
      queries_[i] /= 2 * scales_[head * size_ + i % size_];
    }
  }

  Rotation prepare(const Device& device, TurboLayer& constants) const override {
    KeyBias& bias = constants.bias;
    bias = {device.vector(means_), pairs_, kFirstExact, kEndExact};
    const KeyBiasAngles tables = key_bias_angles(frequencies_, kCachedTokens);
    bias.page_angles = device.vector(tables.pages);
    bias.slot_angles = device.vector(tables.slots);
    constants.key_scales = device.vector(scales_);
    constants.value_scales = constants.key_scales;
    std::vector<float> all;
    for (Position position = 0; position < kCachedTokens; ++position) {
      const std::vector<float> row = angles(position);
      all.insert(all.end(), row.begin(), row.end());
    }
    return {device.rows(all, 2 * pairs_.count), pairs_.adjacent};
  }

  void rotate(std::span<float> head, Position position) const override {
    reference::rotate(head.data(), angles(position), pairs_.adjacent);
  }

  // Root mean square, with the loud channels brought back to the others' level.
  double relative_error(std::span<const float> actual, std::span<const float> expected) const {
    double error = 0;
    double energy = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      const size_t head = i % query_width_ / size_ / GetParam().group;
      const double scale = scales_[head * size_ + i % size_];
      error += std::pow((actual[i] - expected[i]) / scale, 2);
      energy += std::pow(expected[i] / scale, 2);
    }
    return std::sqrt(error / energy);
  }

 private:
  static constexpr int kFirstExact = 4;
  static constexpr int kEndExact = 12;

  std::vector<float> angles(Position position) const {
    std::vector<float> row(2 * frequencies_.size());
    reference::compute_angles(position, frequencies_.data(), 1, row);
    return row;
  }

  const RopePairs pairs_{size_ / 4 + 1, GetParam().group % 2 == 0};
  std::vector<float> frequencies_;
  std::vector<float> means_ = random_floats(kv_width_, 4, 4);
  std::vector<float> scales_ = std::vector<float>(kv_width_, 1);
};

// A value's error is the root of the codec's distortion, and scores with a deviation of one add as
// much again. Without the constants the error is above 1.
TEST_P(TurboAttentionTest, ErrorIsThatOfTheCodecOnWellBehavedHeads) {
  const int bits = code_bits(GetParam().value_type);
  const double distortion = bits == 2 ? 0.1187 : bits == 3 ? 0.0338 : 0.0092;
  EXPECT_LT(relative_error(attend(reference_kernels(), 1, kCachedTokens, kCachedTokens - kChecked),
                           exact(kCachedTokens)),
            1.8 * std::sqrt(distortion));
}

TEST_P(TurboAttentionTest, AQuerysOwnPageIsPrecise) {
  EXPECT_LT(relative_error(attend(reference_kernels(), 1, 20, 50 - kChecked, 50), exact(50)), 0.03);
}

// They differ where a last bit moves a code or a weight to the next integer.
TEST_P(TurboAttentionTest, FastKernelsMatchTheReference) {
  for (const int end : {kPageTokens + 4, kCachedTokens - 10}) {  // from one page into the next
    EXPECT_LT(relative_error(attend(fastest_kernels(), 2, kCachedTokens, end - 9, end),
                             attend(reference_kernels(), 2, kCachedTokens, end - 9, end)),
              1e-3);
  }
}

TEST_P(TurboAttentionTest, BitsDependOnNeitherChunkingNorThreads) { expect_equal_bits(); }

TEST_P(TurboAttentionTest, BitsDoNotDependOnTheTile) { expect_equal_bits_across_a_page(); }

std::string shape_name(const testing::TestParamInfo<Shape>& test) {
  const Shape& shape = test.param;
  return (testing::Message() << "Head" << shape.head_size << "Group" << shape.group << '_'
                             << cache_type_name(shape.key_type) << '_'
                             << cache_type_name(shape.value_type))
      .GetString();
}

constexpr CacheType kF16 = CacheType::kF16;
constexpr CacheType kQ8 = CacheType::kQ8_0;
constexpr CacheType kTurbo4 = CacheType::kTurbo4;
constexpr CacheType kTurbo3 = CacheType::kTurbo3;
constexpr CacheType kTurbo2 = CacheType::kTurbo2;

INSTANTIATE_TEST_SUITE_P(Shapes, AttentionTest,
                         testing::Values(Shape{64, 1, kF16, kF16}, Shape{128, 7, kF16, kF16},
                                         Shape{80, 2, kF16, kF16}, Shape{256, 1, kF16, kF16},
                                         Shape{16, 50, kF16, kF16}, Shape{128, 1, kQ8, kQ8},
                                         Shape{80, 3, kQ8, kQ8}, Shape{256, 2, kQ8, kQ8},
                                         Shape{96, 5, kQ8, kF16}),
                         shape_name);

INSTANTIATE_TEST_SUITE_P(
    Shapes, TurboAttentionTest,
    testing::Values(Shape{64, 7, kTurbo3, kTurbo3}, Shape{80, 2, kTurbo3, kTurbo3},
                    Shape{96, 3, kTurbo4, kTurbo4}, Shape{128, 1, kTurbo2, kTurbo2},
                    Shape{256, 2, kTurbo3, kTurbo3}, Shape{128, 2, kQ8, kTurbo3}),
    shape_name);

}  // namespace
}  // namespace ternd::test
