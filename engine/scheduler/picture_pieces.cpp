#include "engine/scheduler/picture_pieces.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/sequence/step_cost.h"

namespace ternd {
namespace {

constexpr double kPieceShare = 0.7;       // of the time that is left
constexpr double kLeastPieceShare = 0.2;  // of the time that was left for the first piece
constexpr double kLargestSpeedUp = 4;     // that one piece is believed to show

}  // namespace

void PicturePieces::begin(Sequence* owner, double step_seconds) {
  owner_ = owner;
  step_seconds_ = step_seconds;
  pieces_ = 0;
  seconds_ = 0;
  first_layer_ = owner == nullptr ? 0 : owner->picture.layers;
}

bool PicturePieces::run_next(Runner& runner, double elapsed) {
  if (owner_ == nullptr || owner_->output.finish) return false;
  const double left = std::max(0.0, step_seconds_ - elapsed);
  const bool is_first = pieces_++ == 0;
  if (is_first) least_seconds_ = kLeastPieceShare * left;
  if (!is_first && left <= least_seconds_) return false;

  const PictureState& picture = owner_->picture;
  if (picture.job) {
    // A job's smallest piece may be larger than it was asked for.
    const bool has_no_time = !is_first && overran_ && work_ * seconds_per_multiply_ > left;
    if (has_no_time || (!is_first && picture.job->work_left() == 0)) return false;
    encode(kPieceShare * left);
    return true;
  }
  const double fitting = left / (seconds_per_layer_row_ * picture.span->rows);
  const int remaining = cache_.limits().layers - picture.layers;
  if (remaining == 0 || (!is_first && fitting < 1)) return false;
  run_layers(runner, static_cast<int>(std::clamp<double>(kPieceShare * fitting, 1, remaining)));
  return true;
}

void PicturePieces::observe(double seconds) {
  seconds_ += seconds;
  if (work_ == 0) return;
  const double measured = std::max(seconds, kShortestStepSeconds) / work_;
  if (owner_->picture.job) {
    seconds_per_multiply_ = std::max(measured, seconds_per_multiply_ / kLargestSpeedUp);
  } else {
    seconds_per_layer_row_ = measured;
  }
}

// Only decoding throws an Error. A device's failure is of another type, and ends the model.
void PicturePieces::encode(double seconds) {
  const double wanted = seconds / seconds_per_multiply_;
  work_ = 0;
  try {
    work_ = owner_->picture.job->advance(wanted);
  } catch (const Error& error) {
    owner_->output.finish = FinishReason::kFailed;
    owner_->output.refusal = error.what();
  }
  overran_ = work_ > wanted;
}

void PicturePieces::run_layers(Runner& runner, int layers) {
  PictureState& picture = owner_->picture;
  if (picture.layers == 0) picture.residual = picture.rows->values;
  plan_.segments.assign(1, owner_->segment(cache_, picture.span->end()));
  Segment& segment = plan_.segments.front();
  segment.media_rows = picture.residual;
  segment.first_layer = picture.layers;
  segment.layers = layers;
  runner.submit(plan_);
  runner.collect();
  picture.layers += layers;
  work_ = static_cast<double>(layers) * picture.span->rows;
}

}  // namespace ternd
