#pragma once

#include <span>
#include <utility>

#include "engine/interface/encoder.h"
#include "engine/interface/runner.h"
#include "engine/scheduler/encoder_scheduler.h"
#include "engine/scheduler/scheduler.h"

namespace ternd {

// Runs the step that the scheduler has prepared, with the disk tier's copies and the drafter's
// passes before it and a picture's pieces after it, and returns what `commit` does. `now` gives
// seconds on the scheduler's clock.
template <typename Clock>
std::span<Sequence* const> run_step(Scheduler& scheduler, Runner& runner, const Clock& now) {
  Speculator& speculator = scheduler.speculator();
  const double first_at = now();
  double began_at = first_at;
  if (const StepPlan* copies = scheduler.plan_copies()) {
    runner.submit(*copies);
    runner.collect();
    began_at = now();
    scheduler.commit_copies(began_at - first_at);
  }
  while (const DraftPlan* pass = speculator.plan_pass()) {
    runner.drafter()->submit(*pass);
    const std::span<const DraftToken> guesses = runner.drafter()->collect();
    const double ended_at = now();
    speculator.commit_pass(guesses, ended_at - began_at);
    began_at = ended_at;
  }
  std::span<const SampledToken> results;
  if (const StepPlan& plan = scheduler.plan(); !plan.segments.empty() || !plan.copies.empty()) {
    runner.submit(plan);
    results = runner.collect();
  }
  if (const std::span<const int> rows = scheduler.verify(results); !rows.empty()) {
    runner.accept(rows);
  }
  const double ended_at = now();
  for (double at = ended_at; scheduler.pieces().run_next(runner, at - first_at);) {
    const double piece_began_at = std::exchange(at, now());
    scheduler.pieces().observe(at - piece_began_at);
  }
  return scheduler.commit(results, began_at, ended_at);
}

template <typename Clock>
std::span<Sequence* const> run_step(EncoderScheduler& scheduler, Encoder& encoder,
                                    const Clock& now) {
  const double began_at = now();
  encoder.run(scheduler.plan());
  return scheduler.commit(now() - began_at);
}

}  // namespace ternd
