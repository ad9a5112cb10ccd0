#pragma once

#include <span>

#include "engine/interface/encoder.h"
#include "engine/interface/runner.h"
#include "engine/scheduler/encoder_scheduler.h"
#include "engine/scheduler/scheduler.h"

namespace ternd {

// Runs the step that the scheduler has prepared, with the drafter's passes before it, and returns
// what `commit` does. `now` gives seconds on the scheduler's clock.
template <typename Clock>
std::span<Sequence* const> run_step(Scheduler& scheduler, Runner& runner, const Clock& now) {
  Speculator& speculator = scheduler.speculator();
  double began_at = now();
  while (const DraftPlan* pass = speculator.plan_pass()) {
    runner.drafter()->submit(*pass);
    const std::span<const DraftToken> guesses = runner.drafter()->collect();
    const double ended_at = now();
    speculator.commit_pass(guesses, ended_at - began_at);
    began_at = ended_at;
  }
  runner.submit(scheduler.plan());
  const std::span<const SampledToken> results = runner.collect();
  if (const std::span<const int> rows = scheduler.verify(results); !rows.empty()) {
    runner.accept(rows);
  }
  return scheduler.commit(results, began_at, now());
}

template <typename Clock>
std::span<Sequence* const> run_step(EncoderScheduler& scheduler, Encoder& encoder,
                                    const Clock& now) {
  const double began_at = now();
  encoder.run(scheduler.plan());
  return scheduler.commit(now() - began_at);
}

}  // namespace ternd
