#include "engine/grammar/byte_trie.h"

namespace ternd::grammar {

ByteTrie::ByteTrie(std::vector<Entry> entries) : nodes_(1) {
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.text < b.text; });
  for (const Entry& entry : entries) ids_.push_back(entry.id);

  // The sorted entries that pass through a node run from its `first_id` to this `end`.
  struct Extent {
    int32_t end;
    uint32_t depth;
  };
  std::vector<Extent> extents = {{static_cast<int32_t>(entries.size()), 0}};
  for (size_t index = 0; index < nodes_.size(); ++index) {
    const auto [end, depth] = extents[index];
    Node node = nodes_[index];
    int32_t next = node.first_id;
    while (next < end && entries[next].text.size() == depth) ++next;
    node.id_count = next - node.first_id;
    node.first_child = static_cast<int32_t>(nodes_.size());
    for (; next < end; ++node.child_count) {
      const char byte = entries[next].text[depth];
      nodes_.push_back({.first_id = next, .byte = static_cast<uint8_t>(byte)});
      while (next < end && entries[next].text[depth] == byte) ++next;
      extents.push_back({next, depth + 1});
    }
    nodes_[index] = node;
  }
  nodes_.shrink_to_fit();
}

}  // namespace ternd::grammar
