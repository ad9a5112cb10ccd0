#pragma once

#include "kernels/cpu/avx2/vector.h"
#include "kernels/cpu/kernel_set.h"

namespace ternd::cpu::avx2 {
namespace {

// The softmax of a span's queries, a page at a time. Its user adds the weighted values.
class PageSoftmax {
 public:
  PageSoftmax(const PartialAttention& result, int queries, int head_size)
      : result_(result), queries_(queries), head_size_(head_size) {
    for (int query = 0; query < queries; ++query) {
      result.maxima[query] = kMinusInfinity;
      totals_[query] = _mm256_setzero_ps();
    }
    std::memset(result.outputs, 0, sizeof(float) * queries * head_size);
  }

  // Turns a query's scores for a page into weights, and rescales its sums to the new maximum.
  // Slots past `visible` may hold anything, so they are replaced rather than multiplied away.
  void weigh(int query, float* scores, int visible) {
    for (int slot = visible; slot < kPageTokens; ++slot) scores[slot] = kMinusInfinity;
    float& maximum = result_.maxima[query];
    __m256 maxima = _mm256_set1_ps(maximum);
    for (int slot = 0; slot < kPageTokens; slot += kLanes) {
      maxima = _mm256_max_ps(maxima, _mm256_load_ps(scores + slot));
    }
    const float largest = largest_lane(maxima);
    __m256 totals = totals_[query];
    if (largest != maximum) {
      const __m256 decay = exponential(_mm256_set1_ps(maximum - largest));
      totals = _mm256_mul_ps(totals, decay);
      float* output = result_.outputs + query * head_size_;
      for (int k = 0; k < head_size_; k += kLanes) {
        _mm256_storeu_ps(output + k, _mm256_mul_ps(_mm256_loadu_ps(output + k), decay));
      }
      maximum = largest;
    }
    for (int slot = 0; slot < kPageTokens; slot += kLanes) {
      const __m256 weights =
          exponential(_mm256_sub_ps(_mm256_load_ps(scores + slot), _mm256_set1_ps(largest)));
      _mm256_store_ps(scores + slot, weights);
      totals = _mm256_add_ps(totals, weights);
    }
    totals_[query] = totals;
  }

  void finish() const {
    for (int query = 0; query < queries_; ++query) result_.totals[query] = lane_sum(totals_[query]);
  }

 private:
  static constexpr float kMinusInfinity = -__builtin_inff();

  PartialAttention result_;
  int queries_;
  int head_size_;
  __m256 totals_[kMaxSpanQueries];
};

}  // namespace
}  // namespace ternd::cpu::avx2
