#include "engine/grammar/automaton.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "engine/base/utf8.h"

namespace ternd::grammar {
namespace {

using State = Automaton::State;

// Builds text_until(). A state stands for the longest suffix of the text that begins a pattern.
class PatternSearch {
 public:
  PatternSearch(const std::vector<std::string>& ends, const std::vector<std::string>& forbidden,
                TextUnit unit)
      : ends_(ends), counts_(unit == TextUnit::kCharacter) {
    const State done = automaton_.add_state();
    automaton_.accept(done);
    for (const std::string& end : ends) add_pattern(end, done);
    for (const std::string& text : forbidden) add_pattern(text, Automaton::kRefused);
  }

  Automaton build() && {
    const State any_character = automaton_.add_state();
    MultiByteCharacters(automaton_, 0).add_from(any_character, 0);
    for (const auto& [matched, state] : states_) {
      if (state == Automaton::kRefused || automaton_.accepts(state)) continue;
      for (int code = 0; code < (counts_ ? 0x80 : 0x100); ++code) {
        add_edge(matched, state, std::string(1, static_cast<char>(code)));
      }
      if (counts_) add_multi_byte_edges(matched, state, "", any_character);
    }
    return std::move(automaton_);
  }

 private:
  // Copies the edges of `plain`, where `begun` leads in any character. A character that continues a
  // pattern gets states of its own, and is weighed at its last byte.
  void add_multi_byte_edges(const std::string& matched, State from, const std::string& begun,
                            State plain) {
    const std::vector<Automaton::Edge> edges(automaton_.edges(plain).begin(),
                                             automaton_.edges(plain).end());
    const int weight = uncounted(matched) + 1;
    for (const Automaton::Edge& edge : edges) {
      for (int byte = edge.first; byte <= edge.last; ++byte) {
        const std::string bytes = begun + static_cast<char>(byte);
        if (!continues_pattern(matched + bytes, bytes.size())) {
          automaton_.add_range(from, byte, byte, edge.target, weight);
        } else if (edge.target == 0) {
          add_edge(matched, from, bytes);
        } else {
          const State next = automaton_.add_state();
          automaton_.add_range(from, byte, byte, next);
          add_multi_byte_edges(matched, next, bytes, edge.target);
        }
      }
    }
  }

  // Whether some pattern starts with an end of `text` that has at least `bytes` bytes.
  bool continues_pattern(std::string text, size_t bytes) const {
    for (; text.size() >= bytes; text.erase(0, 1)) {
      const auto next = states_.lower_bound(text);
      if (next != states_.end() && next->first.starts_with(text)) return true;
    }
    return false;
  }

  void add_pattern(const std::string& pattern, State last) {
    for (size_t length = 1; length < pattern.size(); ++length) {
      if (counts_ && is_continuation_byte(pattern[length])) continue;
      const std::string prefix = pattern.substr(0, length);
      if (!states_.contains(prefix)) states_[prefix] = automaton_.add_state();
    }
    states_[pattern] = last;
    alphabet_ += pattern;
  }

  // The edge reads the last byte of `unit`.
  void add_edge(const std::string& matched, State from, const std::string& unit) {
    std::string text = alphabet_.find(unit) == std::string::npos ? "" : matched + unit;
    while (!states_.contains(text)) text.erase(0, 1);
    const State to = states_.at(text);
    if (to == Automaton::kRefused) return;
    const int weight = counts_ ? uncounted(matched) + 1 - uncounted(text) : 0;
    automaton_.add_bytes(from, {&unit.back(), 1}, to, weight);
  }

  // How many characters at the end of `text` have no weight yet, as they may begin one of `ends_`.
  int uncounted(std::string_view text) const {
    const auto begins = [&](std::string_view end) { return end.starts_with(text); };
    while (!text.empty() && std::none_of(ends_.begin(), ends_.end(), begins)) text.remove_prefix(1);
    return static_cast<int>(utf8_length(text));
  }

  const std::vector<std::string>& ends_;
  bool counts_;
  Automaton automaton_;
  std::map<std::string, State> states_ = {{"", 0}};
  std::string alphabet_;
};

}  // namespace

State Automaton::add_state() {
  states_.emplace_back();
  return size() - 1;
}

void Automaton::add_range(State from, int first, int last, State to, int weight) {
  std::vector<Edge>& edges = states_[from].edges;
  const auto place = std::partition_point(edges.begin(), edges.end(),
                                          [&](const Edge& edge) { return edge.last < first; });
  if (place != edges.begin()) {
    Edge& before = *(place - 1);
    if (before.last + 1 == first && before.target == to && before.weight == weight) {
      before.last = static_cast<uint8_t>(last);
      return;
    }
  }
  ++edge_count_;
  edges.insert(place, {static_cast<uint8_t>(first), static_cast<uint8_t>(last),
                       static_cast<uint8_t>(weight), to});
}

void Automaton::add_bytes(State from, std::string_view bytes, State to, int weight) {
  for (const uint8_t byte : bytes) add_range(from, byte, byte, to, weight);
}

void Automaton::measure_distances() {
  using Way = std::pair<State, int32_t>;  // a state and a weight
  std::vector<std::vector<Way>> sources(states_.size());
  std::deque<Way> nearest_first;
  for (State state = 0; state < size(); ++state) {
    if (accepts(state)) nearest_first.emplace_back(state, 0);
    for (const Edge& edge : edges(state)) sources[edge.target].emplace_back(state, edge.weight);
  }
  std::vector<bool> is_measured(states_.size());
  while (!nearest_first.empty()) {
    const auto [state, distance] = nearest_first.front();
    nearest_first.pop_front();
    if (is_measured[state]) continue;
    is_measured[state] = true;
    states_[state].distance = distance;
    for (const auto& [source, weight] : sources[state]) {
      nearest_first.emplace(weight == 0 ? nearest_first.begin() : nearest_first.end(), source,
                            distance + weight);
    }
  }
}

State Automaton::next(State state, uint8_t byte) const {
  const Edge* edge = state == kRefused ? nullptr : find(state, byte);
  return edge == nullptr ? kRefused : edge->target;
}

State Automaton::next(State state, std::string_view bytes) const {
  for (const uint8_t byte : bytes) state = next(state, byte);
  return state;
}

bool Automaton::accepts_after(State state, std::string_view bytes) const {
  state = next(state, bytes);
  return state != kRefused && accepts(state);
}

// The ranges leave out overlong forms, surrogates and everything above U+10FFFF.
MultiByteCharacters::MultiByteCharacters(Automaton& automaton, State to) : automaton_(automaton) {
  const auto before = [&](State after, int first = 0x80, int last = 0xbf) {
    const State state = automaton.add_state();
    automaton.add_range(state, first, last, after);
    return state;
  };
  const State one = before(to);
  const State two = before(one);
  leads_ = {{0xc2, 0xdf, 0, one},         {0xe0, 0xe0, 0, before(one, 0xa0)},
            {0xe1, 0xec, 0, two},         {0xed, 0xed, 0, before(one, 0x80, 0x9f)},
            {0xee, 0xef, 0, two},         {0xf0, 0xf0, 0, before(two, 0x90)},
            {0xf1, 0xf3, 0, before(two)}, {0xf4, 0xf4, 0, before(two, 0x80, 0x8f)}};
}

void MultiByteCharacters::add_from(State from, int weight) {
  for (const Automaton::Edge& lead : leads_) {
    automaton_.add_range(from, lead.first, lead.last, lead.target, weight);
  }
}

AutomatonPtr one_of_texts(std::span<const std::string> texts) {
  auto automaton = std::make_shared<Automaton>();
  for (const std::string& text : texts) {
    State state = 0;
    for (const uint8_t byte : text) {
      State next = automaton->next(state, byte);
      if (next == Automaton::kRefused) {
        next = automaton->add_state();
        automaton->add_range(state, byte, byte, next);
      }
      state = next;
    }
    automaton->accept(state);
  }
  return automaton;
}

AutomatonPtr run_of_bytes(std::string_view bytes) {
  auto automaton = std::make_shared<Automaton>();
  automaton->add_bytes(0, bytes, 0, 1);
  automaton->accept(0);
  return automaton;
}

AutomatonPtr phrase(const std::vector<std::string>& words) {
  auto automaton = std::make_shared<Automaton>();
  State state = 0;
  for (const std::string& word : words) {
    automaton->add_bytes(state, " \t\r\n", state);
    for (const uint8_t byte : word) {
      const State next = automaton->add_state();
      automaton->add_range(std::exchange(state, next), byte, byte, next);
    }
  }
  automaton->accept(state);
  return automaton;
}

AutomatonPtr unless_it_starts_with(const Automaton& texts, const Automaton& start) {
  auto automaton = std::make_shared<Automaton>();
  std::vector<std::pair<State, State>> pairs = {{0, 0}};  // by state, one of each automaton
  std::map<std::pair<State, State>, State> states = {{pairs[0], 0}};
  for (State state = 0; state < automaton->size(); ++state) {
    const auto [text_state, start_state] = pairs[state];
    if (texts.accepts(text_state)) automaton->accept(state);
    for (const Automaton::Edge& edge : texts.edges(text_state)) {
      const int stride = start_state == Automaton::kRefused ? edge.last - edge.first + 1 : 1;
      for (int byte = edge.first; byte <= edge.last; byte += stride) {
        const std::pair next{edge.target, start.next(start_state, static_cast<uint8_t>(byte))};
        if (start.accepts_after(next.second, "")) continue;
        const auto [entry, is_new] = states.try_emplace(next, automaton->size());
        if (is_new) {
          automaton->add_state();
          pairs.push_back(next);
        }
        automaton->add_range(state, byte, byte + stride - 1, entry->second, edge.weight);
      }
    }
  }
  return automaton;
}

AutomatonPtr text_until(const std::vector<std::string>& ends,
                        const std::vector<std::string>& forbidden, TextUnit unit) {
  return std::make_shared<Automaton>(PatternSearch(ends, forbidden, unit).build());
}

}  // namespace ternd::grammar
