#pragma once

#include <algorithm>

#include "kernels/backend.h"

namespace ternd::test {

// A card that computes nothing, and takes simulated time. Like the real back ends, it starts its
// work at a flush, a copy or a wait, and the host's clock moves when the host waits for it.
class TimedCard final : public Backend {
 public:
  // Roughly an RTX 3090.
  static constexpr double kBytesPerSecond = 800e9;
  static constexpr double kMultiplyAddsPerSecond = 30e12;
  static constexpr double kLaunchSeconds = 4e-6;

  static constexpr double kRecordSeconds = 2e-6;       // of the host, for each operation
  static constexpr double kHostBytesPerSecond = 10e9;  // to and from pinned memory
  static constexpr double kLinkLatencySeconds = 20e-6;

  TimedCard(double& host_clock, double link_bytes_per_second)
      : now_(host_clock), link_bytes_per_second_(link_bytes_per_second) {}

  std::string description() const override { return "a timed card"; }
  Buffer allocate(int64_t) override { return {this}; }
  Matrix allocate_matrix(WeightType type, int rows, int columns) override {
    return {type, rows, columns, {this}};
  }

  // The real ones may wait for part of a large upload, so this waits for all of it.
  void upload(Buffer, std::span<const float> values) override { transfer(values.size_bytes()); }
  void download(Buffer, std::span<float> values) override { transfer(values.size_bytes()); }
  void upload_rows(const Matrix&, int, std::span<const std::byte>) override {}
  void copy(Buffer, Buffer, int64_t bytes) override { work(2 * bytes); }

  void begin_step(const Batch& batch) override { batch_ = &batch; }

  void multiply(const ProductInput& input, std::span<const Product> products) override {
    for (const Product& product : products) multiply_by(product.matrix, input.rows.count);
  }
  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up, Gating, Rows,
                      std::span<const Product> others) override {
    multiply_by(gate, input.rows.count);
    multiply_by(up, input.rows.count);
    multiply(input, others);
  }
  void attend(Rows queries, const KvLayer& cache, Rows, std::optional<Rows>) override {
    int64_t tokens = 0;
    int64_t pairs = 0;
    for (const Batch::Run& run : batch_->runs)
      tokens += batch_->positions[run.first_row] + run.rows;
    for (const Position position : batch_->positions) pairs += position + 1;
    work(tokens * cache.layout.bytes() / kPageTokens, 2 * pairs * queries.width);
  }
  void embed(const Matrix&, Rows output) override { work(output.bytes()); }
  void compute_angles(const RopeFrequencies&, Rows angles) override { work(angles.bytes()); }
  void rotate_and_store(const AttentionInput& input, const KvLayer&) override {
    work(3 * input.queries.bytes());
  }
  void gather_output_rows(Rows, Rows to) override { work(2 * to.bytes()); }
  void sample(Rows logits, std::span<const SampleRequest>,
              std::span<SampledToken> results) override {
    work(logits.bytes());
    std::ranges::fill(results, SampledToken{});
  }

  void flush() override {
    if (recorded_ > 0) free_at_ = std::max(free_at_, now_) + recorded_;
    recorded_ = 0;
  }
  void finish() override {
    flush();
    now_ = std::max(now_, free_at_);
  }

  // A Llama has none of these.
  void concatenate(std::span<const ProductInput>, Rows) override {}
  void add_rows(std::span<const ProductInput>, float, Rows) override {}
  void map_values(Rows, const ValueMap&, Rows) override {}
  void add_experts(const ProductInput&, const Experts&, Rows, Rows) override {}
  void delta_net(const DeltaNetInput&, const DeltaNetWeights&, const StateLayer&,
                 std::optional<Rows>) override {}
  void add_table_rows(Rows, std::span<const int32_t>, Rows) override {}
  void normalise(Rows, const LayerNorm&) override {}
  void multiply_and_activate(Rows, const Product&, Activation) override {}
  void attend_within_runs(const EncoderHeads&, Rows) override {}
  void average_runs(Rows, Rows) override {}
  void normalise_and_rotate(Rows, int, std::optional<Norm>, std::optional<Rows>) override {}
  void attend_to_all(const EncoderHeads&, Rows) override {}
  void convolve_runs(Rows, const RunConvolution&, Rows) override {}
  void multiply_listed(const ProductInput&, const Product&, std::span<const int32_t>) override {}

 private:
  void work(int64_t bytes, int64_t multiply_adds = 0) {
    now_ += kRecordSeconds;
    recorded_ += kLaunchSeconds + static_cast<double>(bytes) / kBytesPerSecond +
                 static_cast<double>(multiply_adds) / kMultiplyAddsPerSecond;
  }

  void multiply_by(const Matrix& matrix, int rows) {
    work(weight_format(matrix.type).row_bytes(matrix.columns) * matrix.rows,
         int64_t{rows} * matrix.rows * matrix.columns);
  }

  void transfer(size_t bytes) {
    recorded_ += kLinkLatencySeconds + static_cast<double>(bytes) / link_bytes_per_second_;
    finish();
    now_ += static_cast<double>(bytes) / kHostBytesPerSecond;
  }

  double& now_;
  double link_bytes_per_second_;
  const Batch* batch_ = nullptr;
  double recorded_ = 0;  // seconds of work that has not been started
  double free_at_ = 0;
};

}  // namespace ternd::test
