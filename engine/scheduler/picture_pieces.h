#pragma once

#include "engine/cache/cache.h"
#include "engine/interface/runner.h"
#include "engine/sequence/sequence.h"

namespace ternd {

// Fills the rest of a step's time with pieces of one sequence's picture: of its encoding, or, for
// rows that go through together, of the model's layers. Each piece is timed, and is aimed at only
// a part of the time that is left, so a wrong estimate is corrected within the step.
class PicturePieces {
 public:
  explicit PicturePieces(const Cache& cache) : cache_(cache) {}

  // `owner` is null, or has picture work. The whole step may take `step_seconds`.
  void begin(Sequence* owner, double step_seconds);

  // Runs a piece, or returns false if the step has had enough. The step has taken `elapsed` seconds
  // so far. A picture that cannot be decoded ends its sequence.
  bool run_next(Runner& runner, double elapsed);
  void observe(double seconds);

  Sequence* owner() const { return owner_; }
  double seconds() const { return seconds_; }       // of this step's pieces
  int first_layer() const { return first_layer_; }  // PictureState::layers before them

 private:
  void encode(double seconds);
  void run_layers(Runner& runner, int layers);

  const Cache& cache_;
  // Until they are measured, these two make the first piece a small one on any machine.
  double seconds_per_multiply_ = 2e-11;
  double seconds_per_layer_row_ = 1;

  // The rest describes the present step.
  Sequence* owner_ = nullptr;
  double step_seconds_ = 0;
  double least_seconds_ = 0;  // less time than this is not worth another piece
  int pieces_ = 0;
  double seconds_ = 0;
  int first_layer_ = 0;
  double work_ = 0;       // of the last piece, in multiply-adds or in rows times layers
  bool overran_ = false;  // that was more than it was asked for
  StepPlan plan_;
};

}  // namespace ternd
