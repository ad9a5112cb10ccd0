#pragma once

#include "engine/sequence/sequence.h"

namespace ternd {

// A trial occasionally runs a drafter that seems not to help, because nothing else would show that
// it has become useful. Trials take kTrialTimeShare of the engine's time.
class DrafterTrial {
 public:
  explicit DrafterTrial(DrafterStyle style) : style_(style) {}

  // Whether to run the drafter for this sequence. A trial that is due goes to the first caller.
  bool wants(const Sequence& sequence);

  void on_pass(double seconds, bool guessed);
  void on_step(double seconds);

  // Call for a sequence that has left, or that the drafter cannot catch up with.
  void abandon(const Sequence& sequence);

  // Call when the drafter would have run for the sequence anyway, so the trial has cost nothing.
  void end_as_useful(const Sequence& sequence);

 private:
  DrafterStyle style_;
  const Sequence* subject_ = nullptr;
  int guesses_left_ = 0;
  double rest_seconds_ = 0;  // the time that steps must take before the next trial may start
};

}  // namespace ternd
