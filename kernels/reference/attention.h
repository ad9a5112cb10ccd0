#pragma once

#include <cstddef>
#include <limits>
#include <span>

#include "kernels/cache_type.h"

namespace ternd {

// Softmax over some of the keys, before its division.
struct PartialAttention {
  float* maxima;   // [query_count]: the largest score
  float* totals;   // [query_count]: the sum of exp(score - maximum)
  float* outputs;  // [query_count][head_size]: the sum of exp(score - maximum) * value
};

}  // namespace ternd

namespace ternd::reference {

// The largest finite f16. Keys and values are clamped to it, so that a page never holds infinity.
inline constexpr float kLargestCached = 65504;

// A tile here is one head's keys or values, token after token; q8_0's scales follow in that order.
void store_head(CacheType type, const float* head, int head_size, int slot, std::byte* tile);
void load_head(CacheType type, const std::byte* tile, int head_size, int slot, float* head);

// One query's softmax-weighted sum of values, built up a key or a run of keys at a time.
class RunningSoftmax {
 public:
  // `output` is cleared, and then holds the sum of exp(score - maximum) * value.
  explicit RunningSoftmax(std::span<float> output);

  // A score that has no value. It must come before any other.
  void start_with_sink(float score) {
    maximum_ = score;
    total_ = 1;
  }

  void add_key(const float* query, const float* key, const float* value);

  // Adds the state that another RunningSoftmax would have over further keys, if it saw any.
  void merge(float maximum, float total, const float* output);

  // Turns the sum into the attention's result.
  void divide();

  float maximum() const { return maximum_; }
  float total() const { return total_; }

 private:
  std::span<float> output_;
  float maximum_ = -std::numeric_limits<float>::infinity();
  float total_ = 0;
};

}  // namespace ternd::reference
