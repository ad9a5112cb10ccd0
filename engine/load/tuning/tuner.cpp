#include "engine/load/tuning/tuner.h"

#include <algorithm>
#include <optional>

namespace ternd {
namespace {

// A candidate that gains less than this share may only have been lucky.
constexpr double kLeastGain = 0.02;

// The time is divided into kExpectedTimings shares. A timing repeats its step within one share, and
// takes each shape's best, since a step's first run may be slowed by building its graph.
constexpr int kExpectedTimings = 400;
constexpr int kMostRepeats = 25;

double total_seconds(const ShapeSeconds& times) {
  double total = 0;
  for (const auto& [shape, seconds] : times) total += seconds;
  return total;
}

class Search {
 public:
  Search(Tuning& tuning, const TunerSetup& setup) : tuning_(tuning), setup_(setup) {}

  // If the time runs out, the shapes keep the best values found so far. Returns nothing if there
  // was no time to try even one knob.
  std::optional<TunedStep> tune_step(int tokens, std::set<OperationShape>& tuned) {
    // This also brings the device up to its working clock.
    const std::optional<ShapeSeconds> survey = time(tokens);
    if (!survey) return {};
    std::map<OperationShape, Tuning::Settings> former;
    for (const auto& [shape, seconds] : *survey) {
      // A prompt samples only a few rows, whose shapes have a step of their own.
      if (shape.tokens == token_class(tokens) && !tuned.contains(shape))
        former[shape] = tuning_.of(shape);
    }
    const std::optional<ShapeSeconds> before = former.empty() ? survey : time(tokens);
    if (!before) return {};

    const int first_change = changes_;
    bool has_time = true;
    bool has_tried = former.empty();
    for (int round = 0; round < setup_.rounds && has_time; ++round) {
      const int changes_before = changes_;
      for (int knob = 0; knob < std::ssize(tuning_.knobs()) && has_time; ++knob) {
        const int timings_before = timings_;
        has_time = tune_knob(tokens, knob, former);
        has_tried |= has_time && timings_ > timings_before;
      }
      if (changes_ == changes_before) break;
    }
    if (!has_time && !has_tried) return {};

    // Neighbouring launches affect each other, so the choices stay only if the whole step gains.
    const std::optional<ShapeSeconds> after = changes_ > first_change ? time(tokens, 0) : before;
    if (!after) return {};
    const TunedStep step{tokens, total_seconds(*before), total_seconds(*after)};
    for (const auto& [shape, settings] : former) {
      if (step.seconds_after > step.seconds_before) tuning_.of(shape) = settings;
      tuned.insert(shape);
    }
    return TunedStep{tokens, step.seconds_before,
                     std::min(step.seconds_before, step.seconds_after)};
  }

 private:
  struct Best {
    std::optional<int> value;
    double seconds_to_beat = 0;
  };

  bool tune_knob(int tokens, int knob, const std::map<OperationShape, Tuning::Settings>& shapes) {
    std::map<OperationShape, Best> best;
    for (const auto& [shape, former] : shapes) {
      if (const Tuning::Setting& setting = tuning_.of(shape)[knob]; setting.was_read) {
        best[shape].value = setting.value;
      }
    }
    if (best.empty()) return true;
    std::optional<ShapeSeconds> times = time(tokens);
    if (!times) return false;
    for (auto& [shape, each] : best) each.seconds_to_beat = (*times)[shape] * (1 - kLeastGain);

    const std::vector<int>& values = tuning_.knobs()[knob].candidates;
    std::vector<std::optional<int>> candidates(values.begin(), values.end());
    const auto is_chosen = [](const auto& entry) { return entry.second.value.has_value(); };
    if (std::ranges::any_of(best, is_chosen))
      candidates.emplace_back();  // the back end's own estimate
    for (const std::optional<int> candidate : candidates) {
      for (const auto& [shape, each] : best) tuning_.of(shape)[knob].value = candidate;
      times = time(tokens);
      if (!times) break;
      for (auto& [shape, each] : best) {
        if ((*times)[shape] >= each.seconds_to_beat) continue;
        if (each.value != candidate) ++changes_;
        each = {candidate, (*times)[shape]};
      }
    }
    for (const auto& [shape, each] : best) tuning_.of(shape)[knob].value = each.value;
    return times.has_value();
  }

  // Returns nothing if the time is up. It stops early enough for `spare_steps` more such steps, so
  // that the final timing of the whole step can still run.
  std::optional<ShapeSeconds> time(int tokens, int spare_steps = 1) {
    ++timings_;
    std::optional<ShapeSeconds> best;
    const double end = setup_.now() + setup_.seconds / kExpectedTimings;
    for (int repeat = 0; repeat < kMostRepeats && (repeat == 0 || setup_.now() < end); ++repeat) {
      const double start = setup_.now();
      if (start + (1 + spare_steps) * longest_expected(tokens) > start_ + setup_.seconds) break;
      const ShapeSeconds times = setup_.run_step(tokens);
      longest_[tokens] = std::max(longest_[tokens], setup_.now() - start);
      if (!best) best = times;
      for (auto& [shape, seconds] : *best) seconds = std::min(seconds, times.at(shape));
      if (setup_.on_progress) setup_.on_progress((setup_.now() - start_) / setup_.seconds);
    }
    return best;
  }

  // A step that has not run takes at most as long, for each token, as a smaller one.
  double longest_expected(int tokens) const {
    auto known = longest_.upper_bound(tokens);
    if (known == longest_.begin()) return longest_.empty() ? 0 : known->second;
    --known;
    return known->second * tokens / known->first;
  }

  Tuning& tuning_;
  const TunerSetup& setup_;
  const double start_ = setup_.now();
  std::map<int, double> longest_;  // the longest time that a step of each size has taken
  int changes_ = 0;
  int timings_ = 0;
};

}  // namespace

std::vector<TunedStep> tune(Tuning& tuning, const TunerSetup& setup,
                            std::set<OperationShape>& tuned) {
  Search search(tuning, setup);
  std::vector<TunedStep> steps;
  for (const int tokens : setup.step_sizes) {
    if (const std::optional<TunedStep> step = search.tune_step(tokens, tuned))
      steps.push_back(*step);
  }
  if (setup.on_progress) setup.on_progress(1);
  return steps;
}

}  // namespace ternd
