#include "engine/grammar/grammar.h"

#include <algorithm>
#include <utility>

namespace ternd::grammar {

NodeId Grammar::lexeme(Lexeme lexeme) {
  if (lexeme.length.min > lexeme.length.max) return never();
  constexpr size_t kStateBytes = 56;
  for (const Automaton* automaton : {lexeme.automaton.get(), lexeme.except.get()}) {
    if (automaton == nullptr) continue;
    automaton_bytes_ +=
        automaton->size() * kStateBytes + automaton->edge_count() * sizeof(Automaton::Edge);
  }
  return add({.kind = Kind::kLexeme, .lexeme = std::move(lexeme)});
}

NodeId Grammar::text(std::string_view text) {
  const auto [entry, is_new] = texts_.try_emplace(std::string(text));
  if (is_new) entry->second = one_of({entry->first});
  return entry->second;
}

NodeId Grammar::tag(std::string_view text) {
  const std::string texts[] = {std::string(text)};
  return lexeme({.automaton = one_of_texts(texts), .takes_tags = true});
}

NodeId Grammar::one_of(const std::vector<std::string>& texts) {
  return texts.empty() ? never() : lexeme({.automaton = one_of_texts(texts)});
}

NodeId Grammar::sequence(std::vector<NodeId> parts) {
  const auto count = static_cast<int32_t>(parts.size());
  return add({.kind = Kind::kSequence, .children = std::move(parts), .missing = count});
}

NodeId Grammar::any_of(std::vector<NodeId> alternatives) {
  return add({.kind = Kind::kAnyOf, .children = std::move(alternatives), .missing = 1});
}

NodeId Grammar::repeat(NodeId node, Bounds repeats) {
  if (repeats.min > repeats.max) return never();
  return add({.kind = Kind::kRepeat,
              .children = {node},
              .repeats = repeats,
              .missing = repeats.min > 0 ? 1 : 0});
}

// The separator is the last child.
NodeId Grammar::distinct(std::vector<NodeId> items, NodeId separator, Bounds count) {
  count.max = std::min(count.max, static_cast<int32_t>(items.size()));
  if (count.min > count.max) return never();
  items.push_back(separator);
  return add({.kind = Kind::kDistinct, .children = std::move(items), .repeats = count});
}

void Grammar::add_alternative(NodeId parent, NodeId alternative) {
  nodes_[parent].children.push_back(alternative);
  track_viability(parent, alternative);
}

size_t Grammar::memory() const {
  constexpr size_t kNodeBytes = 160;
  return nodes_.size() * kNodeBytes + automaton_bytes_;
}

NodeId Grammar::add(Node node) {
  const auto id = static_cast<NodeId>(nodes_.size());
  nodes_.push_back(std::move(node));
  waiting_.emplace_back();
  for (const NodeId child : nodes_[id].children) track_viability(id, child);
  return id;
}

void Grammar::track_viability(NodeId parent, NodeId child) {
  if (!nodes_[child].is_viable()) {
    waiting_[child].push_back(parent);
    return;
  }
  for (std::vector<NodeId> told = {parent}; !told.empty();) {
    const NodeId id = told.back();
    told.pop_back();
    if (--nodes_[id].missing != 0) continue;
    const std::vector<NodeId> parents = std::exchange(waiting_[id], {});
    told.insert(told.end(), parents.begin(), parents.end());
  }
}

}  // namespace ternd::grammar
