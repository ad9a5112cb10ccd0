#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>

#include "kernels/check.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/attention.h"
#include "kernels/cpu/delta_net.h"
#include "kernels/cpu/drafting.h"
#include "kernels/cpu/encoder.h"
#include "kernels/cpu/experts.h"
#include "kernels/cpu/operation_timer.h"
#include "kernels/cpu/products.h"
#include "kernels/cpu/row_operations.h"
#include "kernels/cpu/sampler.h"
#include "kernels/cpu/short_products.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/device_error.h"
#include "kernels/operation.h"
#include "kernels/reference/elementwise.h"

namespace ternd::cpu {
namespace {

using enum OperationKind;

class CpuBackend final : public Backend {
 public:
  CpuBackend(const KernelSet& kernels, std::shared_ptr<ThreadPool> pool)
      : kernels_(kernels),
        shared_pool_(std::move(pool)),
        products_(kernels, pool_),
        experts_(kernels, pool_),
        attention_(kernels, pool_),
        delta_net_(kernels, pool_),
        samplers_(pool_.threads()) {}

  std::string description() const override {
    const int threads = pool_.threads();
    return std::string("CPU (") + kernels_.name + ", " + std::to_string(threads) +
           (threads == 1 ? " thread)" : " threads)");
  }

  Buffer allocate(int64_t bytes) override { return {arena_.allocate(bytes)}; }

  Matrix allocate_matrix(WeightType type, int rows, int columns) override {
    Matrix matrix{.type = type, .rows = rows, .columns = columns};
    matrix.is_compact = keeps_weights_compact_ && weight_format(type).compact.exists();
    matrix.buffer = allocate(panel_count(matrix) * panel_bytes(matrix));
    return matrix;
  }

  Matrix allocate_encoder_matrix(WeightType type, int rows, int columns) override {
    Matrix matrix{.type = type, .rows = rows, .columns = columns, .holds_shorts = true};
    if (!shorts_.suit(matrix)) return allocate_matrix(type, rows, columns);
    matrix.buffer = allocate(ShortProducts::bytes(matrix));
    return matrix;
  }

  void keep_weights_compact() override { keeps_weights_compact_ = true; }

  void set_profile(std::vector<OperationTime>* profile) override { timer_.set_profile(profile); }

  void upload(Buffer to, std::span<const float> values) override {
    std::copy(values.begin(), values.end(), address<float>(to));
  }

  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) override {
    if (to.holds_shorts) return shorts_.upload_rows(to, first_row, rows);
    products_.upload_rows(to, first_row, rows);
  }

  void download(Buffer from, std::span<float> values) override {
    std::copy_n(address<float>(from), values.size(), values.begin());
  }

  void copy(Buffer from, Buffer to, int64_t bytes) override {
    const auto timed = timer_.time([&] { return describe_copy(bytes); });
    std::memcpy(address(to), address(from), bytes);
  }

  void begin_step(const Batch& batch) override { batch_ = &batch; }

  void embed(const Matrix& table, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kEmbed, output); });
    products_.embed(table, batch_->tokens, output);
  }

  void compute_angles(const RopeFrequencies& rope, Rows angles) override {
    const auto timed = timer_.time([&] { return describe_rows(kAngles, angles); });
    pool_.for_each(angles.count, [&](int row, int /*thread*/) {
      reference::compute_angles(batch_->rope_positions[row].data(), floats_of(rope.axes),
                                address<float>(rope.frequencies), rope.magnitude,
                                row_of(angles, row));
    });
  }

  void concatenate(std::span<const ProductInput> parts, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kConcatenate, output); });
    pool_.for_each(output.count, [&](int row, int /*thread*/) {
      float* to = row_of(output, row).data();
      for (const auto& [rows, norm, gates] : parts) {
        const std::span<const float> from = row_of(rows, row);
        if (norm) {
          reference::rms_norm(from, address<float>(norm->weights), norm->epsilon, to);
        } else {
          std::copy(from.begin(), from.end(), to);
        }
        to += from.size();
      }
    });
  }

  void add_rows(std::span<const ProductInput> parts, float scale, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kAddRows, output); });
    rows_.add_rows(parts, scale, output);
  }

  void map_values(Rows input, const ValueMap& map, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kMapValues, output); });
    rows_.map_values(input, map, output);
  }

  void multiply(const ProductInput& input, std::span<const Product> products) override {
    const auto timed = timer_.time([&] { return describe_products(input.rows.count, products); });
    if (input.gates) gate_with_sigmoid(input.rows, *input.gates);
    const auto holds_shorts = [](const Product& product) { return product.matrix.holds_shorts; };
    if (std::ranges::none_of(products, holds_shorts)) return products_.multiply(input, products);
    TERND_CHECK(!input.norm);
    if (std::ranges::all_of(products, holds_shorts)) return shorts_.multiply(input.rows, products);
    for (const Product& product : products) multiply_one(input.rows, product);
  }

  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                      Gating gating, Rows output, std::span<const Product> others) override {
    const auto timed =
        timer_.time([&] { return describe_gated(input.rows.count, gate, up, others); });
    products_.multiply_gated(input, gate, up, gating, output);
    if (!others.empty()) products_.multiply(input, others);
  }

  void add_experts(const ProductInput& input, const Experts& experts, Rows router_logits,
                   Rows output) override {
    const auto timed = timer_.time([&] { return describe_experts(output.count, experts); });
    experts_.add(input, experts, router_logits, output);
  }

  void delta_net(const DeltaNetInput& input, const DeltaNetWeights& weights,
                 const StateLayer& state, std::optional<Rows> output) override {
    const auto timed = timer_.time([&] { return describe_delta_net(*batch_, state.layout); });
    if (input.record) {
      gather(input.mixed, batch_->tentative_rows, input.record->mixed);
      gather(input.alphas, batch_->tentative_rows, input.record->alphas);
      gather(input.betas, batch_->tentative_rows, input.record->betas);
    }
    delta_net_.advance(*batch_, input, weights, state, output);
  }

  void rotate_and_store(const AttentionInput& input, const KvLayer& cache) override {
    const auto timed = timer_.time(
        [&] { return describe_attention(kStoreKeys, *batch_, input.queries, cache.layout); });
    attention_.rotate_and_store(*batch_, input, cache);
  }

  void attend(Rows queries, const KvLayer& cache, Rows output, std::optional<Rows> gates) override {
    const auto timed = timer_.time([&] {
      return describe_attention(kAttend, *batch_, queries, cache.layout, cache.rule.window);
    });
    attention_.attend(*batch_, queries, cache, output);
    if (gates) gate_with_sigmoid(output, *gates);
  }

  void add_table_rows(Rows table, std::span<const int32_t> indices, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kEmbed, output); });
    encoder_.add_table_rows(table, indices, output);
  }

  void normalise(Rows rows, const LayerNorm& norm) override {
    const auto timed = timer_.time([&] { return describe_rows(kLayerNorm, rows); });
    encoder_.normalise(rows, norm);
  }

  void multiply_and_activate(Rows input, const Product& product, Activation activation) override {
    const std::span one(&product, 1);
    const auto timed = timer_.time([&] { return describe_products(input.count, one); });
    if (product.matrix.holds_shorts) {
      return shorts_.multiply(input, one, encoder_.kernel_of(activation));
    }
    products_.multiply({input}, one);
    encoder_.activate(product.output, activation);
  }

  void attend_within_runs(const EncoderHeads& heads, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kAttendWithinRuns, output); });
    encoder_.attend_within_runs(*batch_, heads, output);
  }

  void normalise_and_rotate(Rows rows, int head_size, std::optional<Norm> norm,
                            std::optional<Rows> angles) override {
    const auto timed = timer_.time([&] { return describe_rows(kRotateHeads, rows); });
    encoder_.normalise_and_rotate(rows, head_size, norm, angles);
  }

  void attend_to_all(const EncoderHeads& heads, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kAttendToAll, output); });
    encoder_.attend_to_all(heads, output);
  }

  void average_runs(Rows from, Rows to) override {
    const auto timed = timer_.time([&] { return describe_rows(kAverage, from); });
    encoder_.average_runs(*batch_, from, to);
  }

  void gather_output_rows(Rows from, Rows to) override {
    const auto timed = timer_.time([&] { return describe_rows(kGather, to); });
    gather(from, batch_->output_rows, to);
  }

  void convolve_runs(Rows input, const RunConvolution& convolution, Rows output) override {
    const auto timed = timer_.time([&] { return describe_rows(kConvolve, output); });
    drafting_.convolve_runs(*batch_, input, convolution, output);
  }

  void multiply_listed(const ProductInput& input, const Product& product,
                       std::span<const int32_t> listed) override {
    const auto timed = timer_.time([&] { return describe_rows(kListedProduct, input.rows); });
    drafting_.multiply_listed(input, product, listed);
  }

  void sample(Rows logits, std::span<const SampleRequest> requests,
              std::span<SampledToken> results) override {
    const auto timed = timer_.time([&] { return describe_rows(kSample, logits); });
    pool_.for_each(logits.count, [&](int row, int thread) {
      const std::span<float> values = row_of(logits, row);
      std::copy_n(values.begin(), requests[row].logits.size(), requests[row].logits.begin());
      results[row] = samplers_[thread].sample(values, requests[row]);
    });
  }

  void finish() override { timer_.end_step(); }

 private:
  void multiply_one(Rows input, const Product& product) {
    if (product.matrix.holds_shorts) return shorts_.multiply(input, {&product, 1});
    products_.multiply({input}, {&product, 1});
  }

  void gather(Rows from, std::span<const int32_t> rows, Rows to) {
    for (int row = 0; row < std::ssize(rows); ++row)
      upload(to.slice(row, 1).buffer, row_of(from, rows[row]));
  }

  // There is a gate for each value, or one for each row.
  void gate_with_sigmoid(Rows values, Rows gates) {
    pool_.for_each(values.count, [&](int row, int /*thread*/) {
      const std::span<float> gated = row_of(values, row);
      const float* gate = row_of(gates, row).data();
      if (gates.width > 1) return kernels_.gate_with_sigmoid(gated.data(), gate, values.width);
      const float factor = reference::sigmoid(*gate);
      for (float& value : gated) value *= factor;
    });
  }

  const KernelSet& kernels_;
  Arena arena_;
  const std::shared_ptr<ThreadPool> shared_pool_;
  ThreadPool& pool_ = *shared_pool_;
  Products products_;
  ExpertProducts experts_;
  Attention attention_;
  DeltaNet delta_net_;
  RowOperations rows_{kernels_, pool_};
  ShortProducts shorts_{*kernels_.encoder, pool_};
  EncoderOperations encoder_{*kernels_.encoder, pool_};
  DraftingOperations drafting_{kernels_, pool_};
  std::vector<Sampler> samplers_;
  OperationTimer timer_;
  const Batch* batch_ = nullptr;
  bool keeps_weights_compact_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const KernelSet& kernels, int threads) {
  return make_backend(kernels, std::make_shared<ThreadPool>(threads));
}

std::unique_ptr<Backend> make_backend(const KernelSet& kernels, std::shared_ptr<ThreadPool> pool) {
  return std::make_unique<CpuBackend>(kernels, std::move(pool));
}

}  // namespace ternd::cpu
