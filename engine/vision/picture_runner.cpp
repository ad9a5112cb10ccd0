#include "engine/vision/picture_runner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/error.h"
#include "kernels/check.h"

namespace ternd {

class PictureRunner::Job final : public PictureJob {
 public:
  Job(PictureRunner& runner, int lane, const MediaSpan& span)
      : runner_(runner),
        lane_(runner.lanes_[lane]),
        patches_(span.rows * runner.spec_.token_patches()),
        next_{.lane = lane} {
    rows_.reserve(size_t{1} * span.rows * runner.spec_.model_width);
    lane_.is_taken = true;
    lane_.last_picture = span.picture;
  }

  ~Job() override {
    lane_.preparer.cancel();
    lane_.is_taken = false;
  }

  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  bool is_ready() const override { return lane_.preparer.is_ready(); }
  double work_left() const override { return runner_.work_from(next_.pass, next_.first, patches_); }

  double advance(double work) override {
    Tower& tower = runner_.tower_;
    const Bitmap& pixels = lane_.preparer.pixels();
    double done = 0;
    while (next_.pass < tower.passes()) {
      const double patch_work = tower.patch_work(next_.pass, patches_);
      next_.patches = piece_patches((work - done) / patch_work);
      if (done > 0 && done + next_.patches * patch_work > work) break;
      const size_t old_values = rows_.size();
      tower.run(next_, pixels, rows_);
      check_finite(old_values);
      done += next_.patches * patch_work;
      const bool used_host = next_.pass == 0 || next_.pass == tower.passes() - 1;
      next_.first = (next_.first + next_.patches) % patches_;
      if (next_.first == 0) ++next_.pass;
      // Beside a GPU, the host's part of these passes takes far longer than their work suggests.
      if (used_host) break;
    }
    return done;
  }

  std::vector<float> take_rows() override {
    TERND_CHECK(next_.pass == runner_.tower_.passes());
    return std::move(rows_);
  }

 private:
  // Kernels are fastest with whole tiles of 64 rows.
  int piece_patches(double affordable) const {
    constexpr int kSmallTile = 16;
    constexpr int kLargeTile = 64;
    const int left = patches_ - next_.first;
    const int most = static_cast<int>(std::clamp<double>(affordable, 0, Tower::kMostPiecePatches));
    if (most >= left) return left;
    const int unit = next_.pass == runner_.tower_.passes() - 1 ? runner_.spec_.token_patches()
                     : most >= kLargeTile                      ? kLargeTile
                                                               : kSmallTile;
    return std::min(left, std::max(most, std::max(unit, kSmallTile)) / unit * unit);
  }

  // Such a row would spoil the pages that it reached.
  void check_finite(size_t first) const {
    if (std::all_of(rows_.begin() + static_cast<ptrdiff_t>(first), rows_.end(),
                    [](float value) { return std::isfinite(value); })) {
      return;
    }
    fail("the projector gave a value that is not finite");
  }

  PictureRunner& runner_;
  Lane& lane_;
  const int patches_;
  Tower::Piece next_;
  std::vector<float> rows_;
};

PictureRunner::PictureRunner(std::shared_ptr<Backend> backend, const PictureFormat& format,
                             TowerWeights weights)
    : spec_(format.spec()), tower_(std::move(backend), format, std::move(weights)) {
  for (int lane = 0; lane < Tower::kLanes; ++lane) lanes_.emplace_back(format);
}

double PictureRunner::work_from(int pass, int first, int patches) const {
  double work = 0;
  for (; pass < tower_.passes(); ++pass, first = 0) {
    work += (patches - first) * tower_.patch_work(pass, patches);
  }
  return work;
}

double PictureRunner::work(const MediaSpan& span) const {
  return work_from(0, 0, span.rows * spec_.token_patches());
}

// The best lane is the one that had this picture last, and the next best has no picture in use.
std::unique_ptr<PictureJob> PictureRunner::start(const MediaSpan& span,
                                                 std::function<void()> on_ready) {
  const auto best = std::ranges::max_element(lanes_, {}, [&](const Lane& lane) {
    if (lane.is_taken) return 0;
    return lane.last_picture.lock() == span.picture ? 3 : lane.last_picture.expired() ? 2 : 1;
  });
  if (best->is_taken) return nullptr;
  auto job = std::make_unique<Job>(*this, static_cast<int>(best - lanes_.begin()), span);
  best->preparer.request(span, std::move(on_ready));
  return job;
}

}  // namespace ternd
