#include "tests/simulation/fake_projector.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "engine/base/error.h"
#include "kernels/check.h"
#include "tests/support/fake_model.h"

namespace ternd::test {
namespace {

constexpr double kSecondsPerMultiply = 5e-12;

}  // namespace

MediaSpan fake_span(int picture, Position first, int rows) {
  return {.first = first, .rows = rows, .columns = 1, .digest = {static_cast<uint8_t>(picture)}};
}

class FakeProjector::Job : public PictureJob {
 public:
  Job(FakeProjector& projector, const MediaSpan& span)
      : projector_(projector),
        span_(span),
        left_(projector.work(span)),
        ready_at_(
            projector.ready_at_.insert(projector.clock_ + projector.speed_.decoding_seconds)) {}
  ~Job() override { projector_.ready_at_.erase(ready_at_); }

  bool is_ready() const override { return projector_.clock_ >= *ready_at_; }
  double work_left() const override { return left_; }

  double advance(double work) override {
    TERND_CHECK(is_ready() && left_ > 0);
    if (span_.digest.front() == kDamagedPicture) fail("the picture is damaged");
    const double smallest = projector_.speed_.smallest_piece_seconds / kSecondsPerMultiply;
    work = std::min(left_, std::max(work, smallest));
    left_ -= work;
    projector_.clock_ += work * kSecondsPerMultiply;
    projector_.seconds += work * kSecondsPerMultiply;
    return work;
  }

  std::vector<float> take_rows() override {
    TERND_CHECK(left_ == 0);
    std::vector<float> rows;
    for (int row = 0; row < span_.rows; ++row)
      rows.insert(rows.end(), kFakeRowWidth, fake_row(span_, row));
    return rows;
  }

 private:
  FakeProjector& projector_;
  MediaSpan span_;
  double left_;
  std::multiset<double>::iterator ready_at_;
};

double FakeProjector::work(const MediaSpan& span) const {
  return span.rows * speed_.seconds_per_row / kSecondsPerMultiply;
}

std::unique_ptr<PictureJob> FakeProjector::start(const MediaSpan& span,
                                                 std::function<void()> /*on_ready*/) {
  if (std::ssize(ready_at_) == lanes()) return nullptr;
  ++decoded;
  return std::make_unique<Job>(*this, span);
}

double FakeProjector::next_decoded() const {
  const auto next = ready_at_.upper_bound(clock_);
  return next == ready_at_.end() ? std::numeric_limits<double>::infinity() : *next;
}

}  // namespace ternd::test
