#pragma once

#include <array>
#include <map>
#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/page_key.h"
#include "engine/cache/page_map.h"

namespace ternd {

// Finds the full page that holds given tokens after a given prefix. A node is named by its page,
// and the first pages of a scope have the parent kNoPage. Tokens are compared, never hashed, and a
// picture is known by its SHA-256, so no prompt can be mistaken for another.
class PrefixTree {
 public:
  explicit PrefixTree(int pages);

  // Returns kNoPage if the tree has no such page.
  PageId find(const std::string& scope, PageId parent, const PageKey& key) const;

  void insert(const std::string& scope, PageId parent, const PageKey& key, PageId page);

  // The page must have no children.
  void erase(PageId page);

  // Gives a node another page, to which its contents have been copied.
  void rename(PageId from, PageId to);

  bool contains(PageId page) const;
  PageId parent(PageId page) const { return nodes_[page].parent; }

  bool audit() const;

 private:
  struct Key {
    bool operator<(const Key& other) const;

    std::array<Token, kPageTokens> tokens;
    std::vector<SpanMark> marks;
  };

  using Children = std::pmr::map<Key, PageId>;
  using Scopes = std::map<std::string, Children>;

  struct Node {
    Children children;
    bool present = false;
    PageId parent = kNoPage;
    Children::iterator entry;  // among its parent's children, or its scope's
    Scopes::iterator scope;    // for a first page only
  };

  static Key key_of(const PageKey& key);
  Node& node_for(PageId page);

  std::pmr::unsynchronized_pool_resource memory_;  // reuses the entries of evicted pages
  Scopes scopes_;
  std::vector<Node> nodes_;  // by page
};

}  // namespace ternd
