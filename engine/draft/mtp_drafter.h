#pragma once

#include <cstdint>
#include <vector>

#include "engine/interface/runner.h"
#include "engine/load/memory_plan.h"
#include "engine/model/device_pages.h"
#include "engine/model/page_mover.h"
#include "engine/model/step_observer.h"
#include "engine/model/transformer.h"

namespace ternd {

// A multi-token prediction head: one more layer, whose row p takes the token at p and the trunk's
// hidden vector of p - 1, and predicts the token at p + 1. Its keys and values follow the trunk's
// in each page, and the trunk's last hidden vector follows the recurrent state.
class MtpDrafter final : public Drafter, public StepObserver {
 public:
  // The trunk's part on the head's device.
  struct Trunk {
    int layers = 0;
    DevicePages pages;
    const PageMover* mover = nullptr;
    int step_tokens = 0;
    int lead_pages = 0;
    int64_t cache_bytes = 0;  // of each page that are the trunk's
    int state_blocks = 0;     // likewise of each state
  };

  // `config` is ModelConfig::mtp_block's, here and below.
  static int64_t scratch_bytes(const ModelConfig& config, int step_tokens);
  static int state_blocks(const ModelConfig& config);

  MtpDrafter(const ModelConfig& config, MtpWeights weights, const KvLayout& layout,
             const Trunk& trunk, Backend& backend);

  const DrafterLimits& limits() const override { return limits_; }
  void submit(const DraftPlan& plan) override;
  std::span<const DraftToken> collect() override;

  void read_residual(int layer, Rows residual) override;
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

  void add_to_batch(const Segment& segment, int outputs);
  Rows run_block();
  void load_hidden(const Segment& segment, Rows to);
  void store_hidden(Rows from, const Segment& segment);

  DrafterLimits limits_;
  Trunk trunk_;
  MtpInputWeights input_;
  Norm output_norm_;
  Backend& backend_;
  Transformer block_;
  Activations scratch_;
  Batch batch_;
  std::vector<SampleRequest> samples_;
  std::vector<SampledToken> results_;
  std::vector<DraftToken> guesses_;
};

}  // namespace ternd
