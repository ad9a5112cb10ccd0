#include "engine/grammar/text/text_form.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>

#include "engine/grammar/text/determinizer.h"
#include "engine/grammar/text/regex_parser.h"

namespace ternd::grammar {
namespace {

// The states of `texts` keep their numbers. Those within a character follow, and are shared.
class ByteStates {
 public:
  ByteStates(const CharAutomaton& texts, bool is_in_json, WorkBudget& budget)
      : texts_(texts), is_in_json_(is_in_json), budget_(budget), any_tails_(texts.states.size()) {
    while (bytes_.size() < texts.size()) bytes_.add_state();
  }

  AutomatonPtr build(Counting counting) && {
    for (int32_t state = 0; state < texts_.size(); ++state) {
      const bool counts = counting == Counting::kCharacters ||
                          (counting == Counting::kStartsFromFirstState && state == 0);
      if (texts_.states[state].accepts) bytes_.accept(state);
      add_steps(state, first_steps(state), counts ? 1 : 0);
    }
    if (counting == Counting::kCharacters) bytes_.measure_distances();
    return std::make_shared<Automaton>(std::move(bytes_));
  }

 private:
  using Edges = std::span<const CharAutomaton::Edge>;
  using Step = std::array<int32_t, 3>;  // the first byte, the last byte and the target
  using Steps = std::vector<Step>;

  static constexpr int32_t kNowhere = Automaton::kRefused;

  static void add_step(Steps& steps, int first, int last, int32_t to) {
    if (to == kNowhere || first > last) return;
    if (!steps.empty() && steps.back()[1] + 1 == first && steps.back()[2] == to) {
      steps.back()[1] = last;
    } else {
      steps.push_back({first, last, to});
    }
  }

  void add_steps(int32_t state, const Steps& steps, int weight) {
    budget_.spend(kCostOfState + kCostOfEdge * steps.size());
    for (const auto& [first, last, to] : steps) bytes_.add_range(state, first, last, to, weight);
  }

  int32_t state_with(Steps steps) {
    if (steps.empty()) return kNowhere;
    const auto [entry, is_new] = shared_.try_emplace(std::move(steps));
    if (is_new) {
      entry->second = bytes_.add_state();
      add_steps(entry->second, entry->first, 0);
    }
    return entry->second;
  }

  int32_t state_before(int byte, int32_t to) {
    Steps steps;
    add_step(steps, byte, byte, to);
    return state_with(std::move(steps));
  }

  Steps first_steps(int32_t state) {
    const Edges edges = texts_.states[state].edges;
    Steps steps;
    const auto add_ascii = [&](char32_t least, char32_t most) {
      for (const auto& [first, last, to] : edges) {
        if (first > most) break;
        add_step(steps, static_cast<int>(std::max(first, least)),
                 static_cast<int>(std::min(last, most)), to);
      }
    };
    if (is_in_json_) {
      add_ascii(' ', '"' - 1);
      add_ascii('"' + 1, '\\' - 1);
      add_step(steps, '\\', '\\', after_backslash(state));
    }
    add_ascii(is_in_json_ ? '\\' + 1 : 0, 0x7f);
    if (edges.empty() || edges.back().last < 0x80) return steps;
    for (int lead = 0xc2; lead <= 0xf4; ++lead) {
      const int more = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
      const char32_t least = more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000;
      const auto first = static_cast<char32_t>((lead & 0x3f >> more) << 6 * more);
      add_step(steps, lead, lead, tail(edges, first, more, least));
    }
    return steps;
  }

  // The state that reads the last `bytes` bytes of the characters from `first` on. A character
  // below `least` has a shorter form.
  int32_t tail(Edges edges, char32_t first, int bytes, char32_t least) {
    budget_.spend(8);
    const char32_t last = first + (1U << 6 * bytes) - 1;
    const auto edge = std::partition_point(edges.begin(), edges.end(),
                                           [&](const auto& each) { return each.last < first; });
    if (last < least || edge == edges.end() || edge->first > last) return kNowhere;
    if (first >= least && edge->first <= first && edge->last >= last) {
      return any_tail(edge->target, bytes);
    }
    Steps steps;
    for (int i = 0; i < 64; ++i) {
      const char32_t start = first + (static_cast<char32_t>(i) << 6 * (bytes - 1));
      add_step(steps, 0x80 + i, 0x80 + i, tail({edge, edges.end()}, start, bytes - 1, least));
    }
    return state_with(std::move(steps));
  }

  int32_t any_tail(int32_t to, int bytes) {
    if (bytes == 0) return to;
    int32_t& known = any_tails_[to][bytes - 1];
    if (known == 0) known = state_with(Steps(1, Step{0x80, 0xbf, any_tail(to, bytes - 1)}));
    return known;
  }

  int32_t after_backslash(int32_t state) {
    constexpr std::string_view kLetters = "\"\\bfnrt";
    constexpr std::string_view kMeanings = "\"\\\b\f\n\r\t";
    Steps steps;
    for (size_t i = 0; i < kLetters.size(); ++i) {
      add_step(steps, kLetters[i], kLetters[i], texts_.next(state, kMeanings[i]));
    }
    const Edges edges = texts_.states[state].edges;
    if (edges.empty() || edges.front().first >= ' ') return state_with(std::move(steps));
    budget_.spend(4 * kCostOfState);
    Steps sixteens;
    for (int high = 0; high < 2; ++high) {
      Steps ones;
      for (int low = 0; low < 16; ++low) {
        const int code = 16 * high + low;
        if (kMeanings.find(static_cast<char>(code)) != std::string_view::npos) continue;
        const int digit = low < 10 ? '0' + low : 'a' + low - 10;
        add_step(ones, digit, digit, texts_.next(state, code));
      }
      add_step(sixteens, '0' + high, '0' + high, state_with(std::move(ones)));
    }
    add_step(steps, 'u', 'u',
             state_before('0', state_before('0', state_with(std::move(sixteens)))));
    return state_with(std::move(steps));
  }

  const CharAutomaton& texts_;
  bool is_in_json_;
  WorkBudget& budget_;
  Automaton bytes_;
  std::map<Steps, int32_t> shared_;
  std::vector<std::array<int32_t, 3>> any_tails_;  // by target and bytes; 0 until it is made
};

}  // namespace

TextSpeller::TextSpeller(const TextForm& form, WorkBudget& budget)
    : is_in_json_(form.is_in_json), budget_(budget) {
  Expressions pool(budget);
  std::vector<ExprId> faults;
  for (const std::string& markup : form.forbidden) faults.push_back(pool.text(markup));
  if (!form.may_start_with_bracket) {
    faults.push_back(parse_regex(R"(^\s*[\[{])", RegexUse::kSearch, pool));
  }
  if (faults.empty()) return;
  allowed_ =
      complement(determinize(pool, pool.any_of(faults), Matching::kAnywhere, budget), budget);
}

CharAutomaton TextSpeller::writable(CharAutomaton texts) const {
  if (allowed_) return intersection(texts, *allowed_, budget_);
  return texts;
}

AutomatonPtr TextSpeller::spell(const CharAutomaton& texts, Counting counting) const {
  return ByteStates(texts, is_in_json_, budget_).build(counting);
}

}  // namespace ternd::grammar
