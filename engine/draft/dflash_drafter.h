#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/draft/block_reader.h"
#include "engine/draft/dflash_network.h"
#include "engine/draft/following_drafter.h"
#include "engine/model/stage_transfer.h"

namespace ternd {

// Guesses a block of tokens in one pass; see DflashSpec. A block writes its own keys and values
// past the end of the context, where the next step overwrites them.
class DflashDrafter final : public FollowingDrafter {
 public:
  static int64_t scratch_bytes(const DflashSpec& spec, int step_tokens);

  // For StateNeed::ring. It covers a window and a block, and no step goes round it.
  static int ring_pages(const DflashSpec& spec, int step_tokens);

  // `state` has each layer's part of the trunk's StatePlan.
  DflashDrafter(DflashSpec spec, const Weights& weights, std::span<const float> noise_embeddings,
                std::span<const StatePart> state, const Trunk& trunk, Backend& backend);

  const DrafterLimits& limits() const override { return limits_; }
  void submit(const DraftPlan& plan) override;
  std::span<const DraftToken> collect() override { return reader_.collect(); }

  bool reads(int layer) const override;
  void read_residual(int layer, int first_row, Rows residual, Backend& device) override;
  void follow(std::span<const Segment> segments) override;
  void accept(std::span<const Segment> /*segments*/, std::span<const int> /*rows*/) override {}

 private:
  void add_to_batch(Segment segment, int outputs);

  const DflashSpec spec_;
  DrafterLimits limits_;
  Trunk trunk_;  // its rules count the pages of the drafter's windows, and not of the trunk's
  Backend& backend_;
  DflashNetwork network_;
  BlockReader reader_;
  StageTransfer transfer_;
  Batch batch_;
  std::vector<Token> block_;  // the last known token, and then masks
  std::vector<PageId> window_;
};

}  // namespace ternd
