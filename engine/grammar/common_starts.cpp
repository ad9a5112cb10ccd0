#include "engine/grammar/common_starts.h"

#include <map>

namespace ternd::grammar {
namespace {

// What is left of an alternative, with its next node last.
using Remainder = std::vector<NodeId>;

constexpr NodeId kNoMoreNodes = -1;

// Flattens sequences until the next node is of another kind. An any_of node is left whole, since it
// may yet be given alternatives.
NodeId first_node(const Grammar& grammar, Remainder& rest) {
  while (!rest.empty()) {
    const Grammar::Node& node = grammar[rest.back()];
    if (node.kind != Grammar::Kind::kSequence) return rest.back();
    rest.pop_back();
    rest.insert(rest.end(), node.children.rbegin(), node.children.rend());
  }
  return kNoMoreNodes;
}

// The groups come in the order of their first members.
std::vector<std::vector<Remainder>> group_by_first_node(const Grammar& grammar,
                                                        std::vector<Remainder> rests) {
  std::vector<std::vector<Remainder>> groups;
  std::map<NodeId, size_t> places;
  for (Remainder& rest : rests) {
    const auto [place, is_new] = places.try_emplace(first_node(grammar, rest), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(std::move(rest));
  }
  return groups;
}

// The members of `group` have the same first node. Each recursive call gets fewer members.
NodeId join_group(Grammar& grammar, std::vector<Remainder> group) {
  std::vector<NodeId> parts;
  while (group.size() > 1 && !group.front().empty()) {
    parts.push_back(group.front().back());
    for (Remainder& rest : group) rest.pop_back();
    auto groups = group_by_first_node(grammar, std::move(group));
    if (groups.size() > 1) {
      std::vector<NodeId> branches;
      for (auto& each : groups) branches.push_back(join_group(grammar, std::move(each)));
      parts.push_back(grammar.any_of(std::move(branches)));
      return grammar.sequence(std::move(parts));
    }
    group = std::move(groups.front());
  }
  parts.insert(parts.end(), group.front().rbegin(), group.front().rend());
  return grammar.sequence(std::move(parts));
}

}  // namespace

std::vector<NodeId> share_common_starts(Grammar& grammar, const std::vector<NodeId>& alternatives) {
  if (alternatives.size() == 1) return {alternatives.front()};
  std::vector<Remainder> rests;
  for (const NodeId alternative : alternatives) rests.push_back({alternative});
  std::vector<NodeId> shared;
  for (auto& group : group_by_first_node(grammar, std::move(rests))) {
    shared.push_back(join_group(grammar, std::move(group)));
  }
  return shared;
}

}  // namespace ternd::grammar
