#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/cache/encoded_rows.h"
#include "engine/scheduler/sequence_lists.h"

namespace ternd {

// Gets each running sequence the encoded rows of its next picture, or a job that makes them. A job
// needs one of the projector's lanes, which the sequence keeps until the rows are computed, so the
// lanes also bound the memory for rows. A sequence that lacks a lane or decoded pixels gives up its
// slot until they come.
class PictureLanes {
 public:
  // `encoder` is null for a model that takes no pictures.
  PictureLanes(const RunnerLimits& limits, int slots, PictureEncoder* encoder,
               std::function<void()> wake, SequenceLists& lists);

  // Queues the sequences whose pictures have been decoded.
  void poll();

  // Call this once slots are assigned. If it returns true, sequences have moved, and both must be
  // done again.
  bool serve();

  // Whether `serve` may have something for a sequence that waits for a lane.
  bool has_offer() const { return has_freed_ && !lists_.awaiting_lane().empty(); }

  // Call this when the sequence's job has no work left.
  void keep_rows(Sequence& sequence);

  // Call this when the sequence has computed more rows.
  void note_progress(Sequence& sequence);

  void release(Sequence& sequence);

  int64_t cached_spans() const { return cached_spans_; }
  bool audit() const;

 private:
  using Status = Placement::Status;

  bool lacks_rows(Sequence& sequence);
  void provide(Sequence& sequence);
  bool find_rows(Sequence& sequence);
  bool may_take_lane(const Sequence& sequence) const;

  int slots_;
  PictureEncoder* encoder_;
  std::function<void()> wake_;
  SequenceLists& lists_;
  EncodedRowCache kept_;
  std::vector<Sequence*> holders_;  // of lanes
  bool has_freed_ = false;          // a lane, since the waiting sequences were last considered
  int64_t cached_spans_ = 0;
  std::vector<Sequence*> candidates_;  // scratch
};

}  // namespace ternd
