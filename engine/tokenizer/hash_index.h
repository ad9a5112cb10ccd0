#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ternd::tokenizer {

// Finds entries that are stored elsewhere, by their number. It takes 8 to 16 bytes an entry, where
// a node-based map of a large vocabulary would take tens of megabytes.
class HashIndex {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit HashIndex(size_t max_entries = 0)
      : slots_(std::bit_ceil(2 * max_entries + 1), kAbsent) {}

  template <typename Matches>
  int32_t find(uint64_t hash, Matches matches) const {
    return slots_[probe(hash, matches)];
  }

  // Does nothing if an entry matches already.
  template <typename Matches>
  void insert(uint64_t hash, Matches matches, int32_t entry) {
    int32_t& slot = slots_[probe(hash, matches)];
    if (slot == kAbsent) slot = entry;
  }

 private:
  template <typename Matches>
  size_t probe(uint64_t hash, Matches matches) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;  // spreads keys that are close together
    const size_t mask = slots_.size() - 1;
    size_t slot = (hash * kGoldenRatio >> 32) & mask;
    while (slots_[slot] != kAbsent && !matches(slots_[slot])) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<int32_t> slots_;
};

}  // namespace ternd::tokenizer
