#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "kernels/types.h"

namespace ternd::tokenizer {

// Merging takes some 60 bytes for each byte of a word, so a longer word is merged in parts.
inline constexpr size_t kMaxWordBytes = 1 << 20;

// Bytes [begin, end) of a word.
struct Symbol {
  uint32_t begin;
  uint32_t end;
  Token token;
};

struct Merge {
  float rank;  // the lowest goes first
  Token token;
};

// The loop that BPE and SentencePiece share: join the best pair of neighbours, the leftmost of
// equals, until none is left. It takes O(n log n), and keeps its buffers from word to word.
class Merger {
 public:
  // `rule(left, right)` gives the std::optional<Merge> of two symbols.
  template <typename Rule>
  void merge(std::vector<Symbol>& symbols, Rule rule) {
    const auto count = static_cast<int32_t>(symbols.size());
    links_.resize(count);
    for (int32_t i = 0; i < count; ++i) links_[i] = {i - 1, i + 1};

    const auto propose = [&](int32_t left) {
      if (left < 0 || links_[left].next == count) return;
      const Symbol& right = symbols[links_[left].next];
      if (const std::optional<Merge> found = rule(symbols[left], right)) {
        heap_.push_back({*found, left, right.end});
        std::push_heap(heap_.begin(), heap_.end());
      }
    };
    for (int32_t i = 0; i < count; ++i) propose(i);

    while (!heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end());
      const Pair pair = heap_.back();
      heap_.pop_back();
      const int32_t right = links_[pair.left].next;
      if (right == count || symbols[right].end != pair.end) continue;  // one of them has changed
      symbols[pair.left].end = pair.end;
      symbols[pair.left].token = pair.merge.token;
      const int32_t after = links_[right].next;
      links_[pair.left].next = after;
      if (after != count) links_[after].previous = pair.left;
      links_[right].next = count;
      propose(links_[pair.left].previous);
      propose(pair.left);
    }

    size_t kept = 0;
    for (int32_t i = 0; i != count; i = links_[i].next) symbols[kept++] = symbols[i];
    symbols.resize(kept);
  }

 private:
  struct Link {
    int32_t previous;
    int32_t next;  // the symbol count, if this symbol is the last or was merged away
  };

  struct Pair {
    Merge merge;
    int32_t left;
    uint32_t end;  // where the right symbol ended when the pair was proposed

    bool operator<(const Pair& other) const {
      return std::tie(merge.rank, left) > std::tie(other.merge.rank, other.left);
    }
  };

  std::vector<Link> links_;
  std::vector<Pair> heap_;
};

}  // namespace ternd::tokenizer
