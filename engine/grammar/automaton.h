#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ternd::grammar {

// A deterministic automaton over bytes, which starts in state 0. An accepting state can be reached
// from wherever its edges lead. Its edges have weights, whose sum is the length that a grammar
// bounds.
class Automaton {
 public:
  using State = int32_t;
  static constexpr State kRefused = -1;

  struct Edge {
    uint8_t first;  // the edge takes the bytes from `first` to `last`, inclusive
    uint8_t last;
    uint8_t weight;
    State target;
  };

  Automaton() : states_(1) {}

  State add_state();
  void accept(State state) { states_[state].accepts = true; }

  // A state's edges may not overlap.
  void add_range(State from, int first, int last, State to, int weight = 0);
  void add_bytes(State from, std::string_view bytes, State to, int weight = 0);

  // Fills in distance(), once all edges are there. No weight may be above 1.
  void measure_distances();

  // The least weight on the way to an accepting state, if it was measured, and otherwise 0.
  int32_t distance(State state) const { return states_[state].distance; }

  size_t edge_count() const { return edge_count_; }
  int size() const { return static_cast<int>(states_.size()); }
  bool accepts(State state) const { return states_[state].accepts; }
  std::span<const Edge> edges(State state) const { return states_[state].edges; }  // sorted

  const Edge* find(State state, uint8_t byte) const {
    for (const Edge& edge : states_[state].edges) {
      if (byte <= edge.last) return byte >= edge.first ? &edge : nullptr;
    }
    return nullptr;
  }

  // These accept kRefused as a state, and never leave it.
  State next(State state, uint8_t byte) const;
  State next(State state, std::string_view bytes) const;
  bool accepts_after(State state, std::string_view bytes) const;

 private:
  struct Entry {
    std::vector<Edge> edges;
    bool accepts = false;
    int32_t distance = 0;
  };

  std::vector<Entry> states_;
  size_t edge_count_ = 0;
};

using AutomatonPtr = std::shared_ptr<const Automaton>;

// Adds edges that read any valid UTF-8 character of two bytes or more, and end in the state `to`.
class MultiByteCharacters {
 public:
  MultiByteCharacters(Automaton& automaton, Automaton::State to);

  void add_from(Automaton::State from, int weight);

 private:
  Automaton& automaton_;
  std::vector<Automaton::Edge> leads_;
};

// Accepts exactly these texts, of which there must be at least one.
AutomatonPtr one_of_texts(std::span<const std::string> texts);

// Accepts any number of these bytes, each of weight 1.
AutomatonPtr run_of_bytes(std::string_view bytes);

// Accepts these words in order, each after any white space.
AutomatonPtr phrase(const std::vector<std::string>& words);

// Accepts what `texts` does, unless it begins with something that `start` accepts. The caller makes
// sure that every state can still reach an accepting one.
AutomatonPtr unless_it_starts_with(const Automaton& texts, const Automaton& start);

enum class TextUnit {
  kAnyByte,    // any bytes, each of weight 0
  kCharacter,  // valid UTF-8; each character before the ending has weight 1
};

// Accepts text up to and including the first of `ends`, with none of `forbidden` in it. The strings
// in both lists must be valid UTF-8 if characters are counted.
AutomatonPtr text_until(const std::vector<std::string>& ends,
                        const std::vector<std::string>& forbidden, TextUnit unit);

}  // namespace ternd::grammar
