#include "engine/cache/prefix_tree.h"

#include <algorithm>

#include "kernels/check.h"

namespace ternd {

PrefixTree::PrefixTree(int pages) { nodes_.reserve(pages); }

bool PrefixTree::Key::operator<(const Key& other) const {
  if (tokens != other.tokens) return tokens < other.tokens;
  return std::lexicographical_compare(marks.begin(), marks.end(), other.marks.begin(),
                                      other.marks.end());
}

PrefixTree::Key PrefixTree::key_of(const PageKey& key) {
  Key copy{.marks = std::vector<SpanMark>(key.media.begin(), key.media.end())};
  std::ranges::copy(key.tokens, copy.tokens.begin());
  return copy;
}

PrefixTree::Node& PrefixTree::node_for(PageId page) {
  while (std::ssize(nodes_) <= page) nodes_.push_back({.children = Children(&memory_)});
  return nodes_[page];
}

PageId PrefixTree::find(const std::string& scope, PageId parent, const PageKey& key) const {
  if (parent == kNoPage && !scopes_.contains(scope)) return kNoPage;
  const Children& children = parent == kNoPage ? scopes_.at(scope) : nodes_[parent].children;
  const auto child = children.find(key_of(key));
  return child == children.end() ? kNoPage : child->second;
}

void PrefixTree::insert(const std::string& scope, PageId parent, const PageKey& key, PageId page) {
  TERND_CHECK(!contains(page) && (parent == kNoPage || contains(parent)));
  Node& node = node_for(page);
  if (parent == kNoPage) node.scope = scopes_.try_emplace(scope, &memory_).first;
  Children& siblings = parent == kNoPage ? node.scope->second : nodes_[parent].children;
  const auto [entry, is_new] = siblings.try_emplace(key_of(key), page);
  TERND_CHECK(is_new);
  node.present = true;
  node.parent = parent;
  node.entry = entry;
}

void PrefixTree::erase(PageId page) {
  TERND_CHECK(contains(page) && nodes_[page].children.empty());
  Node& node = nodes_[page];
  node.present = false;
  if (node.parent != kNoPage) {
    nodes_[node.parent].children.erase(node.entry);
    return;
  }
  node.scope->second.erase(node.entry);
  if (node.scope->second.empty()) scopes_.erase(node.scope);
}

void PrefixTree::rename(PageId from, PageId to) {
  TERND_CHECK(contains(from) && !contains(to));
  Node& node = node_for(to);
  std::swap(node, nodes_[from]);
  node.entry->second = to;
  for (const auto& [key, child] : node.children) nodes_[child].parent = to;
}

bool PrefixTree::contains(PageId page) const {
  return page < std::ssize(nodes_) && nodes_[page].present;
}

bool PrefixTree::audit() const {
  std::vector<std::pair<PageId, const Children*>> pending;
  for (const auto& [name, children] : scopes_) {
    if (children.empty()) return false;
    pending.emplace_back(kNoPage, &children);
  }
  int reached = 0;
  while (!pending.empty()) {
    const auto [page, children] = pending.back();
    pending.pop_back();
    for (const auto& [key, child] : *children) {
      if (!contains(child) || parent(child) != page) return false;
      if (&nodes_[child].entry->first != &key) return false;
      pending.emplace_back(child, &nodes_[child].children);
      ++reached;
    }
  }
  return reached ==
         std::count_if(nodes_.begin(), nodes_.end(), [](const Node& node) { return node.present; });
}

}  // namespace ternd
