#include "engine/tokenizer/merge_table.h"

#include <string>

#include "engine/base/error.h"
#include "engine/base/quote.h"

namespace ternd::tokenizer {

MergeTable::MergeTable(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const auto* merges = metadata.strings("tokenizer.ggml.merges");
  if (merges == nullptr) fail("tokenizer.ggml.merges is missing");
  index_ = HashIndex(merges->size());
  entries_.reserve(merges->size());
  for (const std::string_view merge : *merges) {
    const size_t space = merge.find(' ', 1);
    if (space >= merge.size() || space + 1 == merge.size()) {
      fail("tokenizer.ggml.merges holds {}, which is not two tokens", quote(merge));
    }
    const std::string left = vocabulary.bytes_spelled(merge.substr(0, space));
    const std::string right = vocabulary.bytes_spelled(merge.substr(space + 1));
    add({vocabulary.find(left), vocabulary.find(right), vocabulary.find(left + right)});
  }
}

void MergeTable::add(const Entry& entry) {
  // Pruned vocabularies keep the merges of tokens that they no longer have.
  if (entry.left == kNoToken || entry.right == kNoToken || entry.merged == kNoToken) return;
  index_.insert(key(entry.left, entry.right), IsPair{entries_, entry.left, entry.right},
                static_cast<int32_t>(entries_.size()));
  entries_.push_back(entry);
}

}  // namespace ternd::tokenizer
