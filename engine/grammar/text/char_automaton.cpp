#include "engine/grammar/text/char_automaton.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/base/utf8.h"
#include "engine/grammar/text/char_set.h"

namespace ternd::grammar {

void CharAutomaton::add_edge(State from, Edge edge) {
  std::vector<Edge>& edges = states[from].edges;
  if (!edges.empty() && edges.back().last + 1 == edge.first && edges.back().target == edge.target) {
    edges.back().last = edge.last;
  } else {
    edges.push_back(edge);
  }
}

CharAutomaton::State CharAutomaton::next(State state, char32_t code) const {
  const std::vector<Edge>& edges = states[state].edges;
  const auto edge = std::partition_point(edges.begin(), edges.end(),
                                         [&](const Edge& each) { return each.last < code; });
  return edge != edges.end() && edge->first <= code ? edge->target : kRefused;
}

bool CharAutomaton::accepts(std::string_view text) const {
  State state = 0;
  while (!text.empty()) {
    const Character character = first_character(text);
    state = character.bytes.empty() ? kRefused : next(state, character.code);
    if (state == kRefused) return false;
    text.remove_prefix(character.bytes.size());
  }
  return states[state].accepts;
}

std::optional<int32_t> CharAutomaton::shortest() const {
  std::vector<int32_t> lengths(states.size(), -1);
  lengths[0] = 0;
  std::vector<State> reached = {0};
  for (size_t i = 0; i < reached.size(); ++i) {
    const State state = reached[i];
    if (states[state].accepts) return lengths[state];
    for (const Edge& edge : states[state].edges) {
      if (lengths[edge.target] >= 0) continue;
      lengths[edge.target] = lengths[state] + 1;
      reached.push_back(edge.target);
    }
  }
  return std::nullopt;
}

CharAutomaton without_dead_ends(const CharAutomaton& automaton) {
  std::vector<std::vector<int32_t>> sources(automaton.states.size());
  std::vector<int32_t> pending;
  for (int32_t state = 0; state < automaton.size(); ++state) {
    if (automaton.states[state].accepts) pending.push_back(state);
    for (const auto& edge : automaton.states[state].edges) sources[edge.target].push_back(state);
  }
  std::vector<bool> is_live(automaton.states.size());
  while (!pending.empty()) {
    const int32_t state = pending.back();
    pending.pop_back();
    if (is_live[state]) continue;
    is_live[state] = true;
    pending.insert(pending.end(), sources[state].begin(), sources[state].end());
  }
  CharAutomaton result;
  if (!is_live[0]) return result;
  std::vector<int32_t> places;
  int32_t count = 0;
  for (const bool stays : is_live) places.push_back(stays ? count++ : CharAutomaton::kRefused);
  result.states.resize(count);
  for (int32_t state = 0; state < automaton.size(); ++state) {
    if (!is_live[state]) continue;
    result.states[places[state]].accepts = automaton.states[state].accepts;
    for (const auto& [first, last, target] : automaton.states[state].edges) {
      if (is_live[target]) result.add_edge(places[state], {first, last, places[target]});
    }
  }
  return result;
}

CharAutomaton texts_of_length(Bounds length, WorkBudget& budget) {
  CharAutomaton result;
  if (length.min > length.max) return result;
  const bool is_open = length.max == Bounds::kNone;
  const int32_t last = is_open ? length.min : length.max;
  budget.spend(kCostOfState * (static_cast<size_t>(last) + 1));
  result.states.resize(static_cast<size_t>(last) + 1);
  for (int32_t state = 0; state <= last; ++state) {
    result.states[state].accepts = state >= length.min;
    if (state == last && !is_open) break;
    for (const CharRange& range : CharSet::all().ranges()) {
      result.add_edge(state, {range.first, range.last, std::min(state + 1, last)});
    }
  }
  return result;
}

CharAutomaton intersection(const CharAutomaton& a, const CharAutomaton& b, WorkBudget& budget) {
  CharAutomaton result;
  std::vector<std::pair<int32_t, int32_t>> pairs = {{0, 0}};  // by state, one of each automaton
  std::map<std::pair<int32_t, int32_t>, int32_t> states = {{pairs[0], 0}};
  for (int32_t state = 0; state < result.size(); ++state) {
    const CharAutomaton::Entry& left = a.states[pairs[state].first];
    const CharAutomaton::Entry& right = b.states[pairs[state].second];
    budget.spend(2 * kCostOfState + 2 * kCostOfEdge * (left.edges.size() + right.edges.size()));
    result.states[state].accepts = left.accepts && right.accepts;
    for (auto x = left.edges.begin(), y = right.edges.begin();
         x != left.edges.end() && y != right.edges.end(); ++(x->last < y->last ? x : y)) {
      const char32_t first = std::max(x->first, y->first);
      const char32_t last = std::min(x->last, y->last);
      if (first > last) continue;
      const auto [entry, is_new] = states.try_emplace({x->target, y->target}, result.size());
      if (is_new) {
        result.states.emplace_back();
        pairs.push_back(entry->first);
      }
      result.add_edge(state, {first, last, entry->second});
    }
  }
  return without_dead_ends(result);
}

CharAutomaton complement(const CharAutomaton& automaton, WorkBudget& budget) {
  CharAutomaton result = automaton;
  const int32_t refused = result.size();
  result.states.emplace_back();
  for (CharAutomaton::Entry& entry : result.states) {
    budget.spend(2 * kCostOfState + 4 * kCostOfEdge * entry.edges.size());
    entry.accepts = !entry.accepts;
    std::vector<CharRange> taken;
    for (const auto& edge : entry.edges) taken.push_back({edge.first, edge.last});
    const CharSet gaps = ~CharSet(std::move(taken));
    for (const CharRange& gap : gaps.ranges()) {
      entry.edges.push_back({gap.first, gap.last, refused});
    }
    std::sort(entry.edges.begin(), entry.edges.end(),
              [](const auto& x, const auto& y) { return x.first < y.first; });
  }
  return without_dead_ends(result);
}

std::optional<CharAutomaton> any_number_of(const CharAutomaton& automaton) {
  CharAutomaton result = automaton;
  for (CharAutomaton::Entry& entry : result.states) {
    if (entry.accepts && !entry.edges.empty()) return std::nullopt;
    entry.accepts = false;
    for (CharAutomaton::Edge& edge : entry.edges) {
      if (edge.target == 0) return std::nullopt;
      if (automaton.states[edge.target].accepts) edge.target = 0;
    }
  }
  result.states[0].accepts = true;
  return without_dead_ends(result);
}

}  // namespace ternd::grammar
