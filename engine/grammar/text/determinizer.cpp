#include "engine/grammar/text/determinizer.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ternd::grammar {
namespace {

// A nondeterministic automaton, which goes from the place kFirst to the place kLast.
class Places {
 public:
  static constexpr int32_t kFirst = 0;
  static constexpr int32_t kLast = 1;
  static constexpr ExprId kNoTest = -1;

  struct Read {
    const CharSet* chars;
    int32_t to;
  };

  struct Jump {
    ExprId test;  // an anchor or a look-ahead that must hold
    int32_t to;
  };

  struct Place {
    std::vector<Read> reads;
    std::vector<Jump> jumps;
  };

  Places(const Expressions& pool, ExprId root, WorkBudget& budget) : budget_(budget), places_(2) {
    for (tasks_.push_back({root, kFirst, kLast}); !tasks_.empty();) {
      const Task task = tasks_.back();
      tasks_.pop_back();
      link(pool[task.id], task);
    }
  }

  void skip_anything_at(int32_t place) { places_[place].reads.push_back({&CharSet::all(), place}); }

  const Place& operator[](int32_t place) const { return places_[place]; }
  size_t size() const { return places_.size(); }

 private:
  // Nothing that a task adds leads into `from` or out of `to`, so tasks can share those places.
  struct Task {
    ExprId id;
    int32_t from;
    int32_t to;
  };

  void link(const Expr& expr, Task task) {
    budget_.spend(kCostOfEdge * (expr.children.size() + 1));
    switch (expr.kind) {
      case Expr::Kind::kChars: places_[task.from].reads.push_back({&expr.chars, task.to}); break;
      case Expr::Kind::kAnyOf:
        for (const ExprId child : expr.children) tasks_.push_back({child, task.from, task.to});
        break;
      case Expr::Kind::kSequence:
        for (const ExprId child : expr.children) task.from = place_after(child, task.from);
        jump(task.from, task.to);
        break;
      case Expr::Kind::kRepeat: link_repeats(expr, task.from, task.to); break;
      default: places_[task.from].jumps.push_back({task.id, task.to});
    }
  }

  void link_repeats(const Expr& expr, int32_t from, int32_t to) {
    const bool is_open = expr.repeats.max == Bounds::kNone;
    const int32_t copies = is_open ? expr.repeats.min - 1 : expr.repeats.max;
    for (int32_t done = 0; done < copies; ++done) {
      if (done >= expr.repeats.min) jump(from, to);
      from = place_after(expr.children[0], from);
    }
    if (is_open) {
      if (expr.repeats.min == 0) jump(from, to);
      const int32_t again = add_place();
      jump(from, again);
      from = place_after(expr.children[0], again);
      jump(from, again);
    }
    jump(from, to);
  }

  int32_t add_place() {
    budget_.spend(kCostOfState);
    places_.emplace_back();
    return static_cast<int32_t>(places_.size()) - 1;
  }

  int32_t place_after(ExprId id, int32_t from) {
    tasks_.push_back({id, from, add_place()});
    return tasks_.back().to;
  }

  void jump(int32_t from, int32_t to) { places_[from].jumps.push_back({kNoTest, to}); }

  WorkBudget& budget_;
  std::vector<Place> places_;
  std::vector<Task> tasks_;
};

// The subset construction. A look-ahead or a $ is an automaton for all the rest of the text, which
// a thread that passes it must run from then on, and which must accept when the text ends.
class Determinizer {
 public:
  struct Surroundings {
    bool may_start_late;
    bool may_end_early;
    bool is_at_start;  // of the text, for ^
  };

  Determinizer(const Expressions& pool, ExprId root, Surroundings around, WorkBudget& budget)
      : pool_(pool), around_(around), budget_(budget), places_(pool, root, budget) {
    if (around.may_start_late) places_.skip_anything_at(Places::kFirst);
    if (around.may_end_early) places_.skip_anything_at(Places::kLast);
    seen_.resize(places_.size());
    number_duties({});
  }

  CharAutomaton build() && {
    state_of({{Places::kFirst, kNoDuties}}, around_.is_at_start);
    for (int32_t state = 0; state < std::ssize(subsets_); ++state) add_edges(state);
    return without_dead_ends(result_);
  }

 private:
  using Duty = std::pair<int32_t, CharAutomaton::State>;  // a place in `tests_`, and its state
  using Thread = std::pair<int32_t, int32_t>;             // a place, and the number of its duties
  using Threads = std::vector<Thread>;

  static constexpr int32_t kNoDuties = 0;
  static constexpr int32_t kFailed = -1;

  int32_t state_of(Threads threads, bool is_at_start) {
    const auto [entry, is_new] = states_.try_emplace(after_jumps(std::move(threads), is_at_start),
                                                     static_cast<int32_t>(subsets_.size()));
    if (is_new) {
      budget_.spend(3 * kCostOfState);
      subsets_.push_back(&entry->first);
      result_.states.resize(subsets_.size());
    }
    return entry->second;
  }

  Threads after_jumps(Threads pending, bool is_at_start) {
    Threads reached;
    while (!pending.empty()) {
      const auto [place, duties] = pending.back();
      pending.pop_back();
      std::vector<int32_t>& seen = seen_[place];
      budget_.spend(kCostOfEdge + seen.size());
      if (std::find(seen.begin(), seen.end(), duties) != seen.end()) continue;
      seen.push_back(duties);
      reached.emplace_back(place, duties);
      for (const auto& [test, to] : places_[place].jumps) {
        const int32_t next = test == Places::kNoTest ? duties : pass(test, duties, is_at_start);
        if (next != kFailed) pending.emplace_back(to, next);
      }
    }
    Threads kept;
    for (const Thread& thread : reached) {
      seen_[thread.first].clear();
      const bool matters = thread.first == Places::kLast || !places_[thread.first].reads.empty();
      if (matters) kept.push_back(thread);
    }
    std::sort(kept.begin(), kept.end());
    // Once one thread is sure to match, the others would only multiply the states.
    const Thread matched = {Places::kLast, kNoDuties};
    const bool is_sure =
        around_.may_end_early && std::binary_search(kept.begin(), kept.end(), matched);
    return is_sure ? Threads{matched} : kept;
  }

  int32_t pass(ExprId test, int32_t duties, bool is_at_start) {
    const Expr& expr = pool_[test];
    if (expr.kind == Expr::Kind::kStart) return is_at_start ? duties : kFailed;
    const auto [entry, is_new] =
        test_numbers_.try_emplace({test, is_at_start}, static_cast<int32_t>(tests_.size()));
    if (is_new) tests_.push_back(rest_of_text(expr, is_at_start));
    std::vector<Duty> list = *duty_lists_[duties];
    list.emplace_back(entry->second, 0);
    return number_duties(std::move(list));
  }

  CharAutomaton rest_of_text(const Expr& test, bool is_at_start) {
    if (test.kind == Expr::Kind::kEnd) return texts_of_length({0, 0}, budget_);
    CharAutomaton rest =
        Determinizer(pool_, test.children[0], {false, true, is_at_start}, budget_).build();
    if (test.kind == Expr::Kind::kNotAhead) return complement(rest, budget_);
    return rest;
  }

  // Leaves out the duties that can no longer fail.
  int32_t number_duties(std::vector<Duty> list) {
    budget_.spend(kCostOfState + kCostOfEdge * list.size());
    std::erase_if(list, [&](const Duty& duty) {
      const auto& [edges, accepts] = tests_[duty.first].states[duty.second];
      const auto all = CharSet::all().ranges();
      return accepts && std::equal(edges.begin(), edges.end(), all.begin(), all.end(),
                                   [&](const CharAutomaton::Edge& edge, const CharRange& range) {
                                     return edge.first == range.first && edge.last == range.last &&
                                            edge.target == duty.second;
                                   });
    });
    std::sort(list.begin(), list.end());
    list.erase(std::unique(list.begin(), list.end()), list.end());
    const auto [entry, is_new] =
        duty_numbers_.try_emplace(std::move(list), static_cast<int32_t>(duty_lists_.size()));
    if (is_new) duty_lists_.push_back(&entry->first);
    return entry->second;
  }

  int32_t duties_after(int32_t duties, char32_t code) {
    budget_.spend(kCostOfEdge * (duty_lists_[duties]->size() + 1));
    if (duties == kNoDuties) return duties;
    std::vector<Duty> list = *duty_lists_[duties];
    for (auto& [test, state] : list) {
      state = tests_[test].next(state, code);
      if (state == CharAutomaton::kRefused) return kFailed;
    }
    return number_duties(std::move(list));
  }

  // All the characters from one cut up to the next lead to the same state.
  std::vector<char32_t> find_cuts(const Threads& threads) {
    std::vector<char32_t> cuts;
    const auto cut_around = [&](const auto& ranges) {
      budget_.spend(2 * kCostOfEdge * ranges.size());
      for (const auto& range : ranges) cuts.insert(cuts.end(), {range.first, range.last + 1});
    };
    for (const auto& [place, duties] : threads) {
      for (const Places::Read& read : places_[place].reads) cut_around(read.chars->ranges());
      for (const auto& [test, state] : *duty_lists_[duties]) {
        cut_around(tests_[test].states[state].edges);
      }
    }
    std::sort(cuts.begin(), cuts.end());
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  void add_edges(int32_t state) {
    const Threads& threads = *subsets_[state];
    result_.states[state].accepts = std::any_of(
        threads.begin(), threads.end(), [&](const Thread& thread) { return has_matched(thread); });
    const std::vector<char32_t> cuts = find_cuts(threads);
    std::vector<Threads> moved(cuts.size());
    for (const auto& [place, duties] : threads) {
      for (const auto& [chars, to] : places_[place].reads) {
        for (const CharRange& range : chars->ranges()) {
          auto cut = std::lower_bound(cuts.begin(), cuts.end(), range.first);
          for (; *cut <= range.last; ++cut) {
            const int32_t next = duties_after(duties, *cut);
            if (next != kFailed) moved[cut - cuts.begin()].emplace_back(to, next);
          }
        }
      }
    }
    std::map<Threads, int32_t> targets;
    for (size_t i = 0; i < moved.size(); ++i) {
      if (moved[i].empty()) continue;
      const auto [entry, is_new] = targets.try_emplace(std::move(moved[i]));
      if (is_new) entry->second = state_of(entry->first, false);
      budget_.spend(2 * kCostOfEdge);
      result_.add_edge(state, {cuts[i], cuts[i + 1] - 1, entry->second});
    }
  }

  bool has_matched(const Thread& thread) const {
    const std::vector<Duty>& duties = *duty_lists_[thread.second];
    return thread.first == Places::kLast &&
           std::all_of(duties.begin(), duties.end(), [&](const Duty& duty) {
             return tests_[duty.first].states[duty.second].accepts;
           });
  }

  const Expressions& pool_;
  Surroundings around_;
  WorkBudget& budget_;
  Places places_;
  std::vector<std::vector<int32_t>> seen_;  // by place, the duties that after_jumps() has met there
  std::vector<CharAutomaton> tests_;
  std::map<std::pair<ExprId, bool>, int32_t> test_numbers_;
  std::map<std::vector<Duty>, int32_t> duty_numbers_;
  std::vector<const std::vector<Duty>*> duty_lists_;
  std::map<Threads, int32_t> states_;
  std::vector<const Threads*> subsets_;  // by state
  CharAutomaton result_;
};

}  // namespace

CharAutomaton determinize(const Expressions& pool, ExprId root, Matching matching,
                          WorkBudget& budget) {
  const bool is_search = matching == Matching::kAnywhere;
  return Determinizer(pool, root, {is_search, is_search, true}, budget).build();
}

}  // namespace ternd::grammar
