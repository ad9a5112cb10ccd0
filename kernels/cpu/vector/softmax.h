#pragma once

#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/vector/vector.h"

namespace ternd::cpu::TERND_ISA {
namespace {

// The slots [first, end) of a page, which may be none.
struct SeenSlots {
  // Those of so many `slots` that lie in [from, to).
  SeenSlots(int from, int to, int slots)
      : first(from < 0 ? 0 : smaller(from, slots)), end(to < 0 ? 0 : smaller(to, slots)) {}

  int first;
  int end;
};

// The softmax of a span's queries, a page at a time. Its user adds the weighted values.
class PageSoftmax {
 public:
  PageSoftmax(const PartialAttention& result, int queries, int head_size)
      : result_(result), queries_(queries), head_size_(head_size) {
    for (int query = 0; query < queries; ++query) {
      result.maxima[query] = kMinusInfinity;
      totals_[query] = Floats{};
    }
    std::memset(result.outputs, 0, sizeof(float) * queries * head_size);
  }

  // Turns a query's scores for a page into weights, and rescales its sums to the new maximum.
  // Other slots may hold anything, so they are replaced rather than multiplied away.
  void weigh(int query, float* scores, SeenSlots seen) {
    if (seen.first >= seen.end) {
      std::memset(scores, 0, sizeof(float) * kPageTokens);
      return;
    }
    for (int slot = 0; slot < seen.first; ++slot) scores[slot] = kMinusInfinity;
    for (int slot = seen.end; slot < kPageTokens; ++slot) scores[slot] = kMinusInfinity;
    float& maximum = result_.maxima[query];
    Floats maxima = splat(maximum);
    for (int slot = 0; slot < kPageTokens; slot += kLanes) {
      maxima = greater(maxima, load(scores + slot));
    }
    const float largest = largest_lane(maxima);
    Floats totals = totals_[query];
    if (largest != maximum) {
      const Floats decay = exponential(splat(maximum - largest));
      totals *= decay;
      float* output = result_.outputs + query * head_size_;
      for (int k = 0; k < head_size_; k += kLanes) {
        store(output + k, load(output + k) * decay);
      }
      maximum = largest;
    }
    for (int slot = 0; slot < kPageTokens; slot += kLanes) {
      const Floats weights = exponential(load(scores + slot) - splat(largest));
      store(scores + slot, weights);
      totals += weights;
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
  Floats totals_[kMaxSpanQueries];
};

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
