#pragma once

#include <functional>
#include <utility>

#include "kernels/backend.h"

namespace ternd::test {

// Has no memory and computes nothing, so that only the work around the kernels is left. Its text
// repeats, with changes, as a reply that edits a file does.
class IdleBackend final : public Backend {
 public:
  static constexpr int kVocabulary = 4096;

  static Token token_at(Position position) {
    const auto source = static_cast<uint32_t>(position % 13 == 0 ? position : position % 200);
    return static_cast<Token>((source * 2654435761U >> 8) % kVocabulary);
  }

  explicit IdleBackend(std::function<void()> on_finish) : on_finish_(std::move(on_finish)) {}

  void sample(Rows, std::span<const SampleRequest> requests,
              std::span<SampledToken> results) override {
    for (size_t i = 0; i < requests.size(); ++i) results[i].token = token_at(requests[i].position);
  }
  void finish() override { on_finish_(); }

  std::string description() const override { return "idle"; }
  std::optional<int64_t> free_bytes() const override { return int64_t{1} << 40; }
  Buffer allocate(int64_t) override { return {this}; }
  Matrix allocate_matrix(WeightType type, int rows, int columns) override {
    return {.type = type, .rows = rows, .columns = columns, .buffer = {this}};
  }
  void upload(Buffer, std::span<const float>) override {}
  void upload_rows(const Matrix&, int, std::span<const std::byte>) override {}
  void download(Buffer, std::span<float>) override {}
  void copy(Buffer, Buffer, int64_t) override {}
  void begin_step(const Batch&) override {}
  void embed(const Matrix&, Rows) override {}
  void compute_angles(const RopeFrequencies&, Rows) override {}
  void concatenate(std::span<const ProductInput>, Rows) override {}
  void multiply(const ProductInput&, std::span<const Product>) override {}
  void multiply_gated(const ProductInput&, const Matrix&, const Matrix&, Gating, Rows,
                      std::span<const Product>) override {}
  void add_experts(const ProductInput&, const Experts&, Rows, Rows) override {}
  void delta_net(const DeltaNetInput&, const DeltaNetWeights&, const StateLayer&,
                 std::optional<Rows>) override {}
  void rotate_and_store(const AttentionInput&, const KvLayer&) override {}
  void attend(Rows, const KvLayer&, Rows, std::optional<Rows>) override {}
  void add_table_rows(Rows, std::span<const int32_t>, Rows) override {}
  void normalise(Rows, const LayerNorm&) override {}
  void multiply_and_activate(Rows, const Product&, Activation) override {}
  void attend_within_runs(const EncoderHeads&, Rows) override {}
  void average_runs(Rows, Rows) override {}
  void add_rows(std::span<const ProductInput>, float, Rows) override {}
  void map_values(Rows, const ValueMap&, Rows) override {}
  void normalise_and_rotate(Rows, int, std::optional<Norm>, std::optional<Rows>) override {}
  void attend_to_all(const EncoderHeads&, Rows) override {}
  void convolve_runs(Rows, const RunConvolution&, Rows) override {}
  void multiply_listed(const ProductInput&, const Product&, std::span<const int32_t>) override {}
  void gather_output_rows(Rows, Rows) override {}

 private:
  std::function<void()> on_finish_;
};

}  // namespace ternd::test
