#include "engine/grammar/state_table.h"

#include <algorithm>
#include <utility>

namespace ternd::grammar {
namespace {

constexpr size_t kMaxTableBytes = size_t{32} << 20;
constexpr size_t kBytesOfEntry = 512;
constexpr size_t kMaxOutlookWords = 16384;
constexpr int64_t kWorkOfEmptyTable = 100;

// The part of an automaton that a short token can reach from one state, written so that it is the
// same for any state that treats short tokens the same way.
struct Outlook {
  Outlook(const Automaton& automaton, Automaton::State start) {
    std::vector<std::pair<Automaton::State, size_t>> reached = {{start, 0}};  // with their depths
    std::unordered_map<Automaton::State, int32_t> places = {{start, 0}};
    for (size_t i = 0; i < reached.size() && words.size() <= kMaxOutlookWords; ++i) {
      const auto [state, depth] = reached[i];
      const bool is_rim = depth == TokenGroup::kShortBytes;
      const auto edges = automaton.edges(state).first(is_rim ? 0 : automaton.edges(state).size());
      is_whole = is_whole && !is_rim;
      words.push_back(automaton.distance(state) - automaton.distance(start));
      words.push_back(2 * static_cast<int32_t>(edges.size()) + (automaton.accepts(state) ? 1 : 0));
      for (const Automaton::Edge& edge : edges) {
        const auto [place, is_new] =
            places.try_emplace(edge.target, static_cast<int32_t>(reached.size()));
        if (is_new) reached.emplace_back(edge.target, depth + 1);
        words.push_back(edge.first | edge.last << 8 | edge.weight << 16);
        words.push_back(place->second);
      }
    }
  }

  std::vector<int32_t> words;  // cut off, and of no use, if there are over kMaxOutlookWords
  bool is_whole = true;        // a long token can reach no more
};

// Goes through a trie level by level, which is the order of its memory.
class TrieWalk {
 public:
  TrieWalk(const Automaton& automaton, Automaton::State start, const ByteSet& follow,
           StateTable& table)
      : automaton_(automaton),
        distance_(automaton.distance(start)),
        follow_(follow),
        table_(table) {
    add_children({&table.tokens->root(), start, 0});
  }

  std::vector<std::vector<Token>> staying_by_weight() && {
    std::vector<std::vector<Token>> staying(1);
    for (std::vector<Visit> level; !next_.empty();) {
      level.swap(next_);
      next_.clear();
      for (const Visit& visit : level) {
        const int32_t weight = visit.weight + automaton_.distance(visit.state) - distance_;
        if (weight >= std::ssize(staying)) staying.resize(weight + 1);
        for (const Token token : table_.tokens->ids(*visit.node)) staying[weight].push_back(token);
        if (visit.node->child_count == 0) continue;
        if (automaton_.accepts(visit.state)) add_exits(visit);
        add_children(visit);
      }
    }
    table_.work += 4 * std::ssize(staying) + 2 * std::ssize(table_.exits);
    return staying;
  }

 private:
  struct Visit {
    const ByteTrie::Node* node;
    Automaton::State state;
    int32_t weight;
  };

  void add_exits(const Visit& visit) {
    for (const ByteTrie::Node& child : table_.tokens->children(*visit.node)) {
      if (follow_.has(child.byte)) table_.exits.push_back({&child, visit.weight});
    }
  }

  void add_children(const Visit& visit) {
    const std::span<const Automaton::Edge> edges = automaton_.edges(visit.state);
    auto edge = edges.begin();
    table_.work += visit.node->child_count;
    for (const ByteTrie::Node& child : table_.tokens->children(*visit.node)) {
      while (edge != edges.end() && edge->last < child.byte) ++edge;
      if (edge == edges.end()) return;
      if (edge->first > child.byte) continue;
      next_.push_back({&child, edge->target, visit.weight + edge->weight});
    }
  }

  const Automaton& automaton_;
  int32_t distance_;
  const ByteSet& follow_;
  StateTable& table_;
  std::vector<Visit> next_;
};

}  // namespace

void ByteSet::add(int first, int last) {
  for (int word = first / 64; word <= last / 64; ++word) {
    const int low = std::max(first - 64 * word, 0);
    const int high = std::min(last - 64 * word, 63);
    words[word] |= ~uint64_t{0} >> (63 - high + low) << low;
  }
}

bool ByteSet::meets(const ByteSet& other) const {
  return !std::equal(words.begin(), words.end(), other.words.begin(),
                     [](uint64_t ours, uint64_t theirs) { return (ours & theirs) == 0; });
}

StateTable::StateTable(const Automaton& automaton, Automaton::State state, const ByteSet& follow,
                       const ByteTrie& trie, int vocabulary)
    : tokens(&trie), work(kWorkOfEmptyTable) {
  staying =
      TokensByWeight(TrieWalk(automaton, state, follow, *this).staying_by_weight(), vocabulary);
}

TableCache::Tables TableCache::find(const Owner& owner, const Automaton& automaton,
                                    Automaton::State state, const ByteSet& follow,
                                    const TokenGroup& group) {
  const std::lock_guard lock(mutex_);
  if (bytes_ > kMaxTableBytes) {
    by_state_.clear();
    by_outlook_.clear();
    tables_.clear();
    bytes_ = 0;
  }
  const auto table = [&](uint64_t number, const ByteTrie& trie) {
    std::shared_ptr<const StateTable>& known = tables_[{number, &trie, follow.words}];
    if (!known) {
      known = std::make_shared<StateTable>(automaton, state, follow, trie, vocabulary_);
      bytes_ += kBytesOfEntry + known->staying.memory() +
                known->exits.capacity() * sizeof(StateTable::Exit);
    }
    return known;
  };
  const Numbers numbers = numbers_of(owner, automaton, state);
  Tables tables{
      {table(numbers.for_short, group.short_tokens), table(numbers.for_long, group.long_tokens)},
      numbers.work};
  for (const auto& each : tables.of_tries) tables.work += each->work;
  return tables;
}

TableCache::Numbers TableCache::numbers_of(const Owner& owner, const Automaton& automaton,
                                           Automaton::State state) {
  const std::tuple key{owner.grammar, &automaton, state};
  if (const auto known = by_state_.find(key); known != by_state_.end()) return known->second;
  const Outlook outlook(automaton, state);
  const uint64_t own = next_number_++;
  Numbers numbers{own, own, std::ssize(outlook.words)};
  bytes_ += kBytesOfEntry;
  if (outlook.words.size() <= kMaxOutlookWords) {
    std::string text = std::to_string(owner.tenant.size()) + ' ' + owner.tenant;
    text.append(reinterpret_cast<const char*>(outlook.words.data()),
                outlook.words.size() * sizeof(int32_t));
    text += outlook.is_whole ? 'w' : 'p';
    const auto [entry, is_new] = by_outlook_.try_emplace(std::move(text), own);
    if (is_new) bytes_ += entry->first.capacity();
    numbers.for_short = entry->second;
    if (outlook.is_whole) numbers.for_long = entry->second;
  }
  return by_state_[key] = numbers;
}

}  // namespace ternd::grammar
