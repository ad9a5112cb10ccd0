#pragma once

#include <cstdint>
#include <vector>

#include "engine/draft/draft_head.h"
#include "engine/draft/following_drafter.h"
#include "engine/model/transformer.h"

namespace ternd {

// A multi-token prediction head: one more layer, whose row p takes the token at p and the trunk's
// hidden vector of p - 1, and predicts the token at p + 1. It keeps its keys and values, and the
// trunk's last hidden vector, in the trunk's pages.
class MtpDrafter final : public FollowingDrafter {
 public:
  static int64_t scratch_bytes(const ModelSpec& head, int step_tokens);
  static int state_blocks(const ModelSpec& head);  // for the hidden vector

  // `state` is the head's part of the trunk's StatePlan.
  MtpDrafter(const ModelSpec& head, const Weights& weights, const StatePart& state,
             const Trunk& trunk, Backend& backend);

  const DrafterLimits& limits() const override { return limits_; }
  void submit(const DraftPlan& plan) override;
  std::span<const DraftToken> collect() override;

  bool reads(int layer) const override { return layer == trunk_.layers; }
  void read_residual(int layer, int first_row, Rows residual, Backend& device) override;
  void follow(std::span<const Segment> segments) override;
  void accept(std::span<const Segment> segments, std::span<const int> rows) override;

 private:
  struct Activations {
    Rows hidden;    // the normalised result of the trunk's last step, or of the head's last pass
    Rows previous;  // for each row of the batch, the hidden vector of the position before it
    Rows joined;    // the projection's input
    Rows lanes;     // the head's own hidden vector, from each lane's last pass
    Rows zeros;     // what comes before position 0
  };

  template <typename Allocate>
  static Activations lay_out(int width, int step_tokens, const Allocate& allocate);

  Rows run_block();
  template <typename Visit>
  void for_each_hidden_block(const Segment& segment, Rows vector, const Visit& visit) const;
  void load_hidden(const Segment& segment, Rows to);
  void store_hidden(Rows from, const Segment& segment);

  DrafterLimits limits_;
  Trunk trunk_;
  StatePart state_;
  WeightsByRole weights_;  // of its layer
  Norm output_norm_;
  Backend& backend_;
  Transformer block_;
  DraftHead head_;
  Activations scratch_;
  Batch batch_;
  std::vector<SampleRequest> samples_;
  std::vector<SampledToken> results_;
  std::vector<DraftToken> guesses_;
};

}  // namespace ternd
