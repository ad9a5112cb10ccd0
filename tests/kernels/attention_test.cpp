#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tests/kernels/device.h"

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
  // Every row's output, with the sequence cut into steps of `chunk` tokens. Rows before
  // `first_attended` only store their keys.
  std::vector<float> attend(const cpu::KernelSet& kernels, int threads, int chunk,
                            int first_attended = 0) const {
    const Device device(kernels, threads);
    const KvLayout layout{kKvHeads, size_, GetParam().key_type, GetParam().value_type};
    std::vector<PageId> pages(divide_up(kCachedTokens, kPageTokens));
    std::iota(pages.rbegin(), pages.rend(), 1);
    const int64_t pool_bytes = (std::ssize(pages) + 1) * layout.bytes();
    const KvLayer cache{device->allocate(pool_bytes), layout.bytes(), layout};
    // All ones is NaN in f16: reading a slot that was never written would show.
    std::memset(cpu::address(cache.first_page), 0xff, pool_bytes);

    const Rows queries = device.rows(queries_, query_width_);
    const Rows keys = device.rows(keys_, kv_width_);
    const Rows values = device.rows(values_, kv_width_);
    const Rows output = device.rows(kCachedTokens, query_width_);
    for (int first = 0; first < kCachedTokens;) {
      const bool attends = first >= first_attended;
      const int rows = std::min(chunk, (attends ? kCachedTokens : first_attended) - first);
      Batch batch;
      batch.add_run(first, std::vector<Token>(rows), pages, 0);
      device->begin_step(batch);
      device->rotate_and_store(
          {queries.slice(first, rows), keys.slice(first, rows), values.slice(first, rows)}, cache);
      if (attends) device->attend(queries.slice(first, rows), cache, output.slice(first, rows));
      first += rows;
    }
    return device.read(output.slice(first_attended, kCachedTokens - first_attended));
  }

  void append_exact(int row, int head, std::vector<float>& output) const {
    const int kv_offset = head / GetParam().group * size_;
    const float* query = &queries_[row * query_width_ + head * size_];
    std::vector<double> sums(size_);
    double total = 0;
    for (int token = 0; token <= row; ++token) {
      const double score =
          std::inner_product(query, query + size_, &keys_[token * kv_width_ + kv_offset], 0.0);
      const double weight = std::exp(score / std::sqrt(size_));
      total += weight;
      for (int k = 0; k < size_; ++k)
        sums[k] += weight * values_[token * kv_width_ + kv_offset + k];
    }
    for (const double sum : sums) output.push_back(static_cast<float>(sum / total));
  }

  const int size_ = GetParam().head_size;
  const int kv_width_ = kKvHeads * size_;
  const int query_width_ = GetParam().group * kv_width_;
  const std::vector<float> queries_ =
      random_floats(static_cast<size_t>(query_width_) * kCachedTokens, 1, 6);
  const std::vector<float> keys_ = random_floats(static_cast<size_t>(kv_width_) * kCachedTokens, 2);
  const std::vector<float> values_ =
      random_floats(static_cast<size_t>(kv_width_) * kCachedTokens, 3);
};

TEST_P(AttentionTest, ReferenceMatchesSoftmaxInDoublePrecision) {
  std::vector<float> exact;
  for (int row = kCachedTokens - kChecked; row < kCachedTokens; ++row) {
    for (int head = 0; head < query_width_ / size_; ++head) append_exact(row, head, exact);
  }
  const bool is_f16 =
      GetParam().key_type == CacheType::kF16 && GetParam().value_type == CacheType::kF16;
  EXPECT_THAT(attend(reference_kernels(), 1, kCachedTokens, kCachedTokens - kChecked),
              Pointwise(FloatNear(is_f16 ? 1e-3F : 1.5e-2F), exact));
}

TEST_P(AttentionTest, FastKernelsMatchTheReference) {
  constexpr int kFirst = kCachedTokens - 20;  // from one page into the next
  EXPECT_THAT(attend(fastest_kernels(), 2, kCachedTokens, kFirst),
              Pointwise(FloatNear(1e-5F), attend(reference_kernels(), 2, kCachedTokens, kFirst)));
}

TEST_P(AttentionTest, BitsDependOnNeitherChunkingNorThreads) {
  const auto whole = attend(fastest_kernels(), 1, kCachedTokens);
  EXPECT_TRUE(attend(fastest_kernels(), 2, 1) == whole);
  EXPECT_TRUE(attend(fastest_kernels(), 3, 7) == whole);
  EXPECT_TRUE(attend(fastest_kernels(), 2, 100) == whole);
}

constexpr CacheType kF16 = CacheType::kF16;
constexpr CacheType kQ8 = CacheType::kQ8_0;

INSTANTIATE_TEST_SUITE_P(
    Shapes, AttentionTest,
    testing::Values(Shape{64, 1, kF16, kF16}, Shape{128, 7, kF16, kF16}, Shape{80, 2, kF16, kF16},
                    Shape{256, 1, kF16, kF16}, Shape{16, 50, kF16, kF16}, Shape{128, 1, kQ8, kQ8},
                    Shape{80, 3, kQ8, kQ8}, Shape{256, 2, kQ8, kQ8}, Shape{96, 5, kQ8, kF16}),
    [](const auto& test) {
      const Shape& shape = test.param;
      return (testing::Message() << "Head" << shape.head_size << "Group" << shape.group << '_'
                                 << cache_type_name(shape.key_type) << '_'
                                 << cache_type_name(shape.value_type))
          .GetString();
    });

}  // namespace
}  // namespace ternd::test
