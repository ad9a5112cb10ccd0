#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/tokenizer/hash_index.h"
#include "engine/tokenizer/merger.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd::tokenizer {

// Which pairs of tokens merge, and in what order.
class MergeTable {
 public:
  // Throws an Error if the file's list of merges is missing or damaged.
  MergeTable(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

  std::optional<Merge> find(Token left, Token right) const {
    const int32_t rank = index_.find(key(left, right), IsPair{entries_, left, right});
    if (rank == HashIndex::kAbsent) return std::nullopt;
    return Merge{static_cast<float>(rank), entries_[rank].merged};
  }

 private:
  struct Entry {
    Token left;
    Token right;
    Token merged;
  };

  struct IsPair {
    const std::vector<Entry>& entries;
    Token left;
    Token right;

    bool operator()(int32_t rank) const {
      return entries[rank].left == left && entries[rank].right == right;
    }
  };

  static uint64_t key(Token left, Token right) { return static_cast<uint64_t>(left) << 22 ^ right; }

  void add(const Entry& entry);

  std::vector<Entry> entries_;  // by rank
  HashIndex index_;
};

}  // namespace ternd::tokenizer
