#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "engine/interface/picture.h"
#include "engine/vision/picture_preparer.h"
#include "engine/vision/tower.h"

namespace ternd {

// Cuts the encoding of pictures into pieces of a tower's passes, as large as the scheduler asks.
class PictureRunner final : public PictureEncoder {
 public:
  PictureRunner(std::shared_ptr<Backend> backend, const PictureFormat& format,
                TowerWeights weights);

  int lanes() const override { return Tower::kLanes; }
  double work(const MediaSpan& span) const override;
  std::unique_ptr<PictureJob> start(const MediaSpan& span, std::function<void()> on_ready) override;

 private:
  class Job;

  struct Lane {
    explicit Lane(const PictureFormat& format) : preparer(format) {}

    PicturePreparer preparer;
    bool is_taken = false;
    std::weak_ptr<const Picture> last_picture;  // whose other tiles the preparer may still have
  };

  // Of the patches from `first` on in this pass, and of all the later passes.
  double work_from(int pass, int first, int patches) const;

  ProjectorSpec spec_;
  Tower tower_;
  std::deque<Lane> lanes_;
};

}  // namespace ternd
