#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>

#include "engine/interface/picture.h"

namespace ternd::test {

inline constexpr int kDamagedPicture = 255;

// A span of the picture with this number.
MediaSpan fake_span(int picture, Position first, int rows);

struct ProjectorSpeed {
  int lanes = 2;
  double decoding_seconds = 0.3;  // on another thread
  double seconds_per_row = 0.02;
  double smallest_piece_seconds = 0.002;
};

// Gives each span its `fake_row`s, in simulated time.
class FakeProjector : public PictureEncoder {
 public:
  // Encoding advances `clock`.
  FakeProjector(const ProjectorSpeed& speed, double& clock) : speed_(speed), clock_(clock) {}

  int lanes() const override { return speed_.lanes; }
  double work(const MediaSpan& span) const override;
  std::unique_ptr<PictureJob> start(const MediaSpan& span, std::function<void()> on_ready) override;

  // When the next job will become ready, or infinity.
  double next_decoded() const;

  int decoded = 0;     // spans
  double seconds = 0;  // spent on encoding

 private:
  class Job;

  ProjectorSpeed speed_;
  double& clock_;
  std::multiset<double> ready_at_;  // one for each job
};

}  // namespace ternd::test
