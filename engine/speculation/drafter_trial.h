#pragma once

#include "engine/sequence/sequence.h"

namespace ternd {

// Now and then asks the model for a few guesses that are not expected to pay, since nothing else
// would show that they have come to. It takes half a percent of the engine's time.
class DrafterTrial {
 public:
  // Whether to ask for this sequence. If a probe is due, the first that is offered gets it.
  bool wants(const Sequence& sequence);

  void on_pass(double seconds, bool guessed);
  void on_step(double seconds);

  // For a sequence that has left, or that the drafter cannot catch up with.
  void abandon(const Sequence& sequence);

  // For a sequence that the model is asked for on its merits, so that no time was lost on it.
  void end_as_useful(const Sequence& sequence);

 private:
  const Sequence* subject_ = nullptr;
  int guesses_left_ = 0;
  double rest_seconds_ = 0;  // of steps, before the next may start
};

}  // namespace ternd
