#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "engine/interface/stats.h"
#include "engine/sequence/fair_share.h"
#include "engine/sequence/sequence.h"
#include "engine/sequence/step_cost.h"

namespace ternd {

// What a model's next step needs, as far as can be told before it is prepared.
struct StepNeeds {
  bool has_streams = false;
  bool has_prompts = false;  // running or queued; an encoder has none
  double plain_seconds = 0;  // of its streams, or else of a single row; 0 if none has been timed
  double layer_seconds = 0;  // an encoder's shortest step
};

inline void count_step(EngineStats& counters, int64_t rows, int64_t segments) {
  ++counters.steps_by_size[std::min<size_t>(bits_in(rows - 1), counters.steps_by_size.size() - 1)];
  ++counters.steps;
  counters.segments += segments;
}

// What the engine and its TurnPolicy need of any model's scheduler.
class ModelScheduler {
 public:
  virtual ~ModelScheduler() = default;

  // The sequence must stay where it is until it has finished or is removed.
  virtual void add(Sequence& sequence) = 0;
  virtual void remove(Sequence& sequence) = 0;

  // Decides what is in the next step, which must then be run before anything else. The step should
  // take no longer than `turn_seconds` (see Turn). Returns false if there is no work.
  virtual bool prepare(double now, double turn_seconds) = 0;

  virtual void poll(double /*now*/) {}  // see Scheduler
  virtual bool has_work() const = 0;
  virtual StepNeeds needs() = 0;
  virtual std::span<Sequence* const> running() const = 0;
  virtual FairShare& fair_share() = 0;

  // Fills in everything but `cancellations` and `step_age_seconds`, which only the caller knows. It
  // reuses the memory of an earlier report.
  virtual void report(EngineStats& stats) const = 0;
};

}  // namespace ternd
