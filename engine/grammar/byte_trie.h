#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ternd::grammar {

// Numbered texts, arranged so that a search reads a common prefix once.
class ByteTrie {
 public:
  struct Entry {
    std::string_view text;
    int32_t id;
  };

  struct Node {
    int32_t first_child = 0;
    int32_t first_id = 0;
    int32_t id_count = 0;
    uint16_t child_count = 0;
    uint8_t byte = 0;
  };

  // The trie does not refer to the entries' texts once it is built.
  explicit ByteTrie(std::vector<Entry> entries = {});

  const Node& root() const { return nodes_[0]; }

  std::span<const Node> children(const Node& node) const {
    return std::span(nodes_).subspan(node.first_child, node.child_count);
  }

  // The children whose byte is `least` or more, in order.
  std::span<const Node> children(const Node& node, int least) const {
    const auto all = children(node);
    return {std::partition_point(all.begin(), all.end(),
                                 [&](const Node& child) { return child.byte < least; }),
            all.end()};
  }

  // The ids of the texts that end at this node.
  std::span<const int32_t> ids(const Node& node) const {
    return std::span(ids_).subspan(node.first_id, node.id_count);
  }

 private:
  std::vector<Node> nodes_;  // breadth first
  std::vector<int32_t> ids_;
};

}  // namespace ternd::grammar
