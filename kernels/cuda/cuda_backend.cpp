#include "kernels/cuda/cuda_backend.h"

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/delta_net.h"
#include "kernels/cuda/elementwise.h"
#include "kernels/cuda/encoder.h"
#include "kernels/cuda/product/products.h"
#include "kernels/cuda/sampler/sampler.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda/tower.h"
#include "kernels/device_error.h"

namespace ternd::cuda {
namespace {

using enum OperationKind;

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int device) : stream_(device) { try_a_kernel(); }

  std::string description() const override {
    return stream_.device().name + " (" + stream_.device().place + ")";
  }

  Buffer allocate(int64_t bytes) override { return {stream_.allocate(bytes)}; }
  bool follows_expert_places() const override { return true; }
  Buffer allocate_host(int64_t bytes) override { return {stream_.allocate_pinned(bytes)}; }
  std::optional<int64_t> free_bytes() const override { return stream_.free_bytes(); }
  void borrow_memory(const std::function<void()>& work) override { stream_.borrow_memory(work); }
  Tuning* tuning() override { return &stream_.tuning(); }
  void set_profile(std::vector<OperationTime>* profile) override { stream_.set_profile(profile); }

  Matrix allocate_matrix(WeightType type, int rows, int columns) override {
    return cuda::allocate_matrix(stream_, type, rows, columns);
  }

  void upload(Buffer to, std::span<const float> values) override {
    stream_.upload(std::as_bytes(values), address(to));
  }

  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) override {
    cuda::upload_rows(stream_, to, first_row, rows);
  }

  Buffer upload_signs(std::span<const float> signs) override {
    return cuda::upload_signs(stream_, signs);
  }

  void download(Buffer from, std::span<float> values) override {
    stream_.download(address(from), std::as_writable_bytes(values));
  }

  // The copy engine would cut a step's graph in two, so it takes only what comes before the step.
  void copy(Buffer from, Buffer to, int64_t bytes) override {
    const bool is_words = (from.offset | to.offset | bytes) % sizeof(uint32_t) == 0;
    if (stream_.program().launches().empty() || !is_words) {
      return stream_.copy(address(from), address(to), bytes);
    }
    stream_.begin_operation(describe_copy(bytes));
    copier_.copy(from, to, bytes);
  }

  void start_copy(Buffer from, Buffer to, int64_t bytes) override {
    stream_.start_copy(address(from), address(to), bytes);
  }

  void await_copies() override { stream_.await_copies(); }

  void begin_step(const Batch& batch) override {
    batch_ = &batch;
    step_ = {.tokens = stream_.stage<Token>(batch.tokens),
             .positions = stream_.stage<Position>(batch.positions),
             .rope_positions = stream_.stage<RopePosition>(batch.rope_positions),
             .pages = stream_.stage<PageId>(batch.pages),
             .runs = stream_.stage<Batch::Run>(batch.runs),
             .output_rows = stream_.stage<int32_t>(batch.output_rows),
             .row_count = static_cast<int>(batch.tokens.size()),
             .run_count = static_cast<int>(batch.runs.size())};
    attention_.begin_step(batch, step_);
  }

  void embed(const Matrix& table, Rows output) override {
    stream_.begin_operation(describe_rows(kEmbed, output));
    cuda::embed(stream_, step_, table, output);
  }

  void compute_angles(const RopeFrequencies& rope, Rows angles) override {
    stream_.begin_operation(describe_rows(kAngles, angles));
    cuda::compute_angles(stream_, step_, rope, angles);
  }

  void concatenate(std::span<const ProductInput> parts, Rows output) override {
    stream_.begin_operation(describe_rows(kConcatenate, output));
    cuda::concatenate(stream_, parts, output);
  }

  void add_rows(std::span<const ProductInput> parts, float scale, Rows output) override {
    stream_.begin_operation(describe_rows(kAddRows, output));
    cuda::add_rows(stream_, parts, scale, output);
  }

  void map_values(Rows input, const ValueMap& map, Rows output) override {
    stream_.begin_operation(describe_rows(kMapValues, output));
    cuda::map_values(stream_, input, map, output);
  }

  void multiply(const ProductInput& input, std::span<const Product> products) override {
    stream_.begin_operation(describe_products(input.rows.count, products));
    cuda::multiply(stream_, input, products);
  }

  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                      Gating gating, Rows output, std::span<const Product> others) override {
    stream_.begin_operation(describe_gated(input.rows.count, gate, up, others));
    cuda::multiply_gated(stream_, input, gate, up, gating, output, others);
  }

  void add_experts(const ProductInput& input, const Experts& experts, Rows router_logits,
                   Rows output) override {
    stream_.begin_operation(describe_experts(output.count, experts));
    cuda::add_experts(stream_, input, experts, router_logits, output);
  }

  void delta_net(const DeltaNetInput& input, const DeltaNetWeights& weights,
                 const StateLayer& state, std::optional<Rows> output) override {
    const Operation operation = describe_delta_net(*batch_, state.layout);
    stream_.begin_operation(operation);
    delta_net_.advance(step_, operation.shape.tokens, input, weights, state, output);
  }

  void rotate_and_store(const AttentionInput& input, const KvLayer& cache) override {
    stream_.begin_operation(describe_attention(kStoreKeys, *batch_, input.queries, cache.layout));
    attention_.rotate_and_store(input, cache);
  }

  void attend(Rows queries, const KvLayer& cache, Rows output, std::optional<Rows> gates) override {
    stream_.begin_operation(
        describe_attention(kAttend, *batch_, queries, cache.layout, cache.rule.window));
    attention_.attend(queries, cache, output, gates);
  }

  void add_table_rows(Rows table, std::span<const int32_t> indices, Rows output) override {
    stream_.begin_operation(describe_rows(kEmbed, output));
    cuda::add_table_rows(stream_, table, indices, output);
  }

  void normalise(Rows rows, const LayerNorm& norm) override {
    stream_.begin_operation(describe_rows(kLayerNorm, rows));
    cuda::normalise(stream_, rows, norm);
  }

  void multiply_and_activate(Rows input, const Product& product, Activation activation) override {
    multiply({input}, {&product, 1});
    cuda::map_values(stream_, product.output, {.activation = activation}, product.output);
  }

  void attend_within_runs(const EncoderHeads& heads, Rows output) override {
    stream_.begin_operation(describe_rows(kAttendWithinRuns, output));
    cuda::attend_within_runs(stream_, *batch_, heads, output);
  }

  void normalise_and_rotate(Rows rows, int head_size, std::optional<Norm> norm,
                            std::optional<Rows> angles) override {
    stream_.begin_operation(describe_rows(kRotateHeads, rows));
    cuda::normalise_and_rotate(stream_, rows, head_size, norm, angles);
  }

  void attend_to_all(const EncoderHeads& heads, Rows output) override {
    stream_.begin_operation(describe_rows(kAttendToAll, output));
    cuda::attend_to_all(stream_, heads, output);
  }

  void average_runs(Rows from, Rows to) override {
    stream_.begin_operation(describe_rows(kAverage, from));
    cuda::average_runs(stream_, step_, from, to);
  }

  void gather_output_rows(Rows from, Rows to) override {
    stream_.begin_operation(describe_rows(kGather, to));
    gather_rows(stream_, from, step_.output_rows, to);
  }

  void convolve_runs(Rows input, const RunConvolution& convolution, Rows output) override {
    stream_.begin_operation(describe_rows(kConvolve, output));
    cuda::convolve_runs(stream_, step_, input, convolution, output);
  }

  void multiply_listed(const ProductInput& input, const Product& product,
                       std::span<const int32_t> listed) override {
    stream_.begin_operation(describe_rows(kListedProduct, input.rows));
    cuda::multiply_listed(stream_, input, product, listed);
  }

  void sample(Rows logits, std::span<const SampleRequest> requests,
              std::span<SampledToken> results) override {
    stream_.begin_operation(describe_rows(kSample, logits));
    sampler_.sample(logits, requests, results);
  }

  void flush() override { stream_.flush(); }
  void finish() override { stream_.finish(); }

 private:
  // Without this, a program with no code for the device would fail only after loading a model.
  void try_a_kernel() {
    try {
      const Buffer words = allocate(2 * sizeof(uint32_t));
      copier_.copy(words, words.at(sizeof(uint32_t)), sizeof(uint32_t));
      stream_.finish();
    } catch (const DeviceError& error) {
      throw DeviceError(description() + " cannot run this ternd, which was built for " +
                        built_for() + ": " + error.what());
    }
  }

  Stream stream_;
  Attention attention_{stream_};
  DeltaNet delta_net_{stream_};
  Sampler sampler_{stream_};
  WordCopier copier_{stream_};
  const Batch* batch_ = nullptr;
  Step step_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int device) { return std::make_unique<CudaBackend>(device); }

}  // namespace ternd::cuda
