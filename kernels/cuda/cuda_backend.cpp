#include "kernels/cuda/cuda_backend.h"

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/delta_net.h"
#include "kernels/cuda/elementwise.h"
#include "kernels/cuda/product/products.h"
#include "kernels/cuda/sampler/sampler.h"
#include "kernels/cuda/stream.h"
#include "kernels/device_error.h"

namespace ternd::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int device) : stream_(device) { try_a_kernel(); }

  std::string description() const override {
    const DeviceInfo& device = stream_.device();
    return device.name + " (cuda:" + std::to_string(device.index) + ", sm_" +
           std::to_string(device.architecture) + ")";
  }

  Buffer allocate(int64_t bytes) override { return {stream_.allocate(bytes)}; }
  Buffer allocate_host(int64_t bytes) override { return {stream_.allocate_pinned(bytes)}; }
  std::optional<int64_t> free_bytes() const override { return stream_.free_bytes(); }

  Matrix allocate_matrix(WeightType type, int rows, int columns) override {
    return cuda::allocate_matrix(stream_, type, rows, columns);
  }

  void upload(Buffer to, std::span<const float> values) override {
    stream_.copy(values.data(), address(to), static_cast<int64_t>(values.size_bytes()));
  }

  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) override {
    cuda::upload_rows(stream_, to, first_row, rows);
  }

  void download(Buffer from, std::span<float> values) override {
    stream_.copy(address(from), values.data(), static_cast<int64_t>(values.size_bytes()));
    stream_.wait();
  }

  // The copy engine would cut a step's graph in two, so it takes only what comes before the step.
  void copy(Buffer from, Buffer to, int64_t bytes) override {
    const bool is_words = (from.offset | to.offset | bytes) % sizeof(uint32_t) == 0;
    if (stream_.program().launches().empty() || !is_words) {
      return stream_.copy(address(from), address(to), bytes);
    }
    copy_words(stream_, from, to, bytes);
  }

  void begin_step(const Batch& batch) override {
    step_ = {.tokens = stream_.stage<Token>(batch.tokens),
             .positions = stream_.stage<Position>(batch.positions),
             .page_tables = stream_.stage<int32_t>(batch.page_tables),
             .pages = stream_.stage<PageId>(batch.pages),
             .runs = stream_.stage<Batch::Run>(batch.runs),
             .output_rows = stream_.stage<int32_t>(batch.output_rows),
             .tentative_rows = stream_.stage<int32_t>(batch.tentative_rows),
             .row_count = static_cast<int>(batch.tokens.size()),
             .run_count = static_cast<int>(batch.runs.size())};
    attention_.begin_step(batch, step_);
  }

  void embed(const Matrix& table, Rows output) override {
    cuda::embed(stream_, step_, table, output);
  }

  void compute_angles(Buffer frequencies, float magnitude, Rows angles) override {
    cuda::compute_angles(stream_, step_.positions, frequencies, magnitude, angles);
  }

  void concatenate(std::span<const ProductInput> parts, Rows output) override {
    cuda::concatenate(stream_, parts, output);
  }

  void multiply(const ProductInput& input, std::span<const Product> products) override {
    cuda::multiply(stream_, input, products);
  }

  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                      Rows output) override {
    cuda::multiply_gated(stream_, input, gate, up, output);
  }

  void add_experts(const ProductInput& input, const Experts& experts, Rows router_logits,
                   Rows output) override {
    cuda::add_experts(stream_, input, experts, router_logits, output);
  }

  void gate_with_sigmoid(Rows values, Rows gates) override {
    cuda::gate_with_sigmoid(stream_, values, gates);
  }

  void delta_net(const DeltaNetInput& input, const DeltaNetWeights& weights,
                 const StateLayer& state, std::optional<Rows> output) override {
    delta_net_.advance(step_, input, weights, state, output);
  }

  void rotate_and_store(const AttentionInput& input, const KvLayer& cache) override {
    attention_.rotate_and_store(input, cache);
  }

  void attend(Rows queries, const KvLayer& cache, Rows output) override {
    attention_.attend(queries, cache, output);
  }

  void gather_output_rows(Rows from, Rows to) override {
    gather_rows(stream_, from, step_.output_rows, to);
  }

  void gather_tentative_rows(Rows from, Rows to) override {
    gather_rows(stream_, from, step_.tentative_rows, to);
  }

  void sample(Rows logits, std::span<const SampleRequest> requests,
              std::span<SampledToken> results) override {
    sampler_.sample(logits, requests, results);
  }

  void flush() override { stream_.flush(); }
  void finish() override { stream_.finish(); }

 private:
  // Without this, a program with no code for the device would fail only after loading a model.
  void try_a_kernel() {
    try {
      const Buffer words = allocate(2 * sizeof(uint32_t));
      copy_words(stream_, words, words.at(sizeof(uint32_t)), sizeof(uint32_t));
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
  Step step_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int device) { return std::make_unique<CudaBackend>(device); }

}  // namespace ternd::cuda
