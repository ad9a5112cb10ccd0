#include "engine/grammar/text/left_corners.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace ternd::grammar {
namespace {

// The symbols in the order in which a depth-first search over the corners with no rest ends them.
std::vector<int32_t> finishing_order(std::span<const Symbol> symbols) {
  std::vector<int32_t> order;
  std::vector<bool> is_seen(symbols.size());
  std::vector<std::pair<int32_t, size_t>> path;  // a symbol, and how many corners are done
  for (int32_t start = 0; start < std::ssize(symbols); ++start) {
    if (is_seen[start]) continue;
    is_seen[start] = true;
    for (path.emplace_back(start, 0); !path.empty();) {
      auto& [symbol, done] = path.back();
      if (done == symbols[symbol].corners.size()) {
        order.push_back(symbol);
        path.pop_back();
        continue;
      }
      const auto [first, rest] = symbols[symbol].corners[done++];
      if (rest != Symbol::kNone || is_seen[first]) continue;
      is_seen[first] = true;
      path.emplace_back(first, 0);
    }
  }
  return order;
}

// Symbols that can stand for one another in a circle, as in A ::= B and B ::= A, match the same
// texts. This gives each symbol the one that stands for its circle, by Kosaraju's algorithm.
std::vector<int32_t> find_circles(std::span<const Symbol> symbols) {
  std::vector<std::vector<int32_t>> parents(symbols.size());
  for (int32_t symbol = 0; symbol < std::ssize(symbols); ++symbol) {
    for (const auto& [first, rest] : symbols[symbol].corners) {
      if (rest == Symbol::kNone) parents[first].push_back(symbol);
    }
  }
  std::vector<int32_t> leaders(symbols.size(), -1);
  const std::vector<int32_t> order = finishing_order(symbols);
  for (auto leader = order.rbegin(); leader != order.rend(); ++leader) {
    for (std::vector<int32_t> pending = {*leader}; !pending.empty();) {
      const int32_t symbol = pending.back();
      pending.pop_back();
      if (leaders[symbol] >= 0) continue;
      leaders[symbol] = *leader;
      pending.insert(pending.end(), parents[symbol].begin(), parents[symbol].end());
    }
  }
  return leaders;
}

class GoalBuilder {
 public:
  GoalBuilder(std::span<const Symbol> symbols, Grammar& grammar, WorkBudget& budget)
      : symbols_(symbols),
        grammar_(grammar),
        budget_(budget),
        leaders_(find_circles(symbols)),
        corners_(symbols.size()),
        nothing_(grammar.sequence({})) {
    for (size_t symbol = 0; symbol < symbols.size(); ++symbol) {
      for (const auto& [first, rest] : symbols[symbol].corners) {
        if (rest == Symbol::kNone && leaders_[first] == leaders_[symbol]) continue;
        corners_[leaders_[symbol]].push_back({leaders_[first], rest});
      }
    }
  }

  void add_goal(int32_t symbol) {
    const size_t memory = grammar_.memory();
    std::vector<Reached> reached = reach_from(leaders_[symbol]);
    // A symbol's first way up leads to an earlier one. With a single way, it needs no node of its
    // own, and so a rule's last item needs no frame.
    const auto way_up = [&](const Way& way) { return join(way.rest, reached[way.parent].onward); };
    for (Reached& each : reached) {
      const bool is_goal = &each == &reached.front();
      each.is_fork = each.ways.size() > (is_goal ? 0 : 1);
      if (each.is_fork) {
        each.onward = grammar_.never();
      } else if (!is_goal) {
        each.onward = way_up(each.ways.front());
      }
    }
    if (reached.front().is_fork) grammar_.add_alternative(reached.front().onward, nothing_);
    for (const Reached& each : reached) {
      for (size_t i = 0; each.is_fork && i < each.ways.size(); ++i) {
        const NodeId way = way_up(each.ways[i]);
        grammar_.add_alternative(each.onward, way == Symbol::kNone ? nothing_ : way);
      }
      const NodeId lexeme = symbols_[each.symbol].lexeme;
      if (lexeme == Symbol::kNone) continue;
      grammar_.add_alternative(symbols_[symbol].goal, join(lexeme, each.onward));
    }
    budget_.spend(grammar_.memory() - memory);
  }

 private:
  struct Way {
    size_t parent;  // among the reached
    NodeId rest;
  };

  // A symbol that the goal can begin with.
  struct Reached {
    int32_t symbol;
    std::vector<Way> ways;
    NodeId onward = Symbol::kNone;  // what is left of the goal once the symbol has been read
    bool is_fork = false;
  };

  std::vector<Reached> reach_from(int32_t goal) {
    std::vector<Reached> reached = {{.symbol = goal}};
    std::unordered_map<int32_t, size_t> places = {{goal, 0}};
    for (size_t parent = 0; parent < reached.size(); ++parent) {
      for (const auto& [first, rest] : corners_[reached[parent].symbol]) {
        budget_.spend(128);
        const auto [place, is_new] = places.try_emplace(first, reached.size());
        if (is_new) reached.push_back({.symbol = first});
        reached[place->second].ways.push_back({parent, rest});
      }
    }
    return reached;
  }

  NodeId join(NodeId first, NodeId second) {
    if (first == Symbol::kNone) return second;
    return second == Symbol::kNone ? first : grammar_.sequence({first, second});
  }

  std::span<const Symbol> symbols_;
  Grammar& grammar_;
  WorkBudget& budget_;
  std::vector<int32_t> leaders_;
  std::vector<std::vector<Symbol::Corner>> corners_;  // by leader, and in terms of leaders
  NodeId nothing_;
};

}  // namespace

void add_goals(std::span<const Symbol> symbols, Grammar& grammar, WorkBudget& budget) {
  GoalBuilder builder(symbols, grammar, budget);
  for (int32_t symbol = 0; symbol < std::ssize(symbols); ++symbol) {
    if (symbols[symbol].goal != Symbol::kNone) builder.add_goal(symbol);
  }
}

}  // namespace ternd::grammar
