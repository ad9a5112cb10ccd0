#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/interface/encoder.h"
#include "engine/model/weights.h"
#include "kernels/backend.h"

namespace ternd {

// The forward pass of an encoder, on one device. Nothing is cached: a batch's inputs lie end to end
// with no padding, and only their residual rows last from one step to the next.
class EncoderRunner final : public Encoder {
 public:
  // The tokens in the largest batch, for inputs of at most `context` tokens.
  static int batch_tokens(int context);
  static int64_t scratch_bytes(const ModelSpec& model, int context);

  EncoderRunner(std::shared_ptr<Backend> backend, const ModelSpec& model, Weights weights,
                int context);

  const EncoderLimits& limits() const override { return limits_; }
  void run(const EncoderStep& step) override;

 private:
  // So that a short input can overtake a long one.
  static constexpr int kLanes = 3;

  struct Activations {
    std::array<Rows, kLanes> residuals;
    Rows queries, keys, values, attended, hidden;
  };

  template <typename Allocate>
  static Activations lay_out(const ModelSpec& model, int tokens, const Allocate& allocate);

  void embed(std::span<const EncoderInput> inputs, Rows residual);
  Rows attend(const WeightsByRole& weights, Rows residual);
  void finish_layer(const WeightsByRole& weights, Rows attended, Rows residual);
  Rows finish_and_pool(Rows attended, Rows residual);
  void deliver(Rows results, std::span<const EncoderInput> inputs);

  std::shared_ptr<Backend> backend_;
  Weights weights_;
  EncoderLimits limits_;
  Pooling pooling_;
  int head_size_;
  int token_types_;
  Activations scratch_;
  Batch batch_;
  std::vector<int32_t> types_;  // of each row
  std::vector<float> results_;
};

}  // namespace ternd
