#include "kernels/vulkan/vulkan_backend.h"

#include <string>

#include "kernels/device_error.h"
#include "kernels/vulkan/attention.h"
#include "kernels/vulkan/delta_net.h"
#include "kernels/vulkan/experts.h"
#include "kernels/vulkan/rows.h"
#include "kernels/vulkan/sampler.h"

namespace ternd::vulkan {
namespace {

using enum OperationKind;

class VulkanBackend final : public Backend {
 public:
  explicit VulkanBackend(std::shared_ptr<Context> context) : stream_(std::move(context)) {}

  std::string description() const override {
    const DeviceInfo& info = stream_.card().info;
    return info.name + " (vulkan:" + std::to_string(info.index) + ")";
  }

  Buffer allocate(int64_t bytes) override { return stream_.allocate(bytes); }
  Buffer allocate_host(int64_t bytes) override { return stream_.allocate(bytes, Side::kHost); }

  Buffer allocate_pages(int64_t count, int64_t page_bytes) override {
    return stream_.allocate_units(count * page_bytes, page_bytes);
  }

  Matrix allocate_matrix(WeightType type, int rows, int columns) override {
    return products_.weights().allocate(type, rows, columns);
  }

  std::optional<int64_t> free_bytes() const override {
    if (stream_.card().info.shares_ram) return std::nullopt;
    return stream_.context().free_bytes();
  }

  bool fuses_multiply_adds() const override { return false; }
  bool follows_expert_places() const override { return true; }
  void borrow_memory(const std::function<void()>& work) override { stream_.borrow_memory(work); }
  Tuning* tuning() override { return &stream_.tuning(); }
  void set_profile(std::vector<OperationTime>* profile) override { stream_.set_profile(profile); }

  void upload(Buffer to, std::span<const float> values) override {
    stream_.upload(std::as_bytes(values), to);
  }

  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) override {
    products_.weights().upload_rows(to, first_row, rows);
  }

  Buffer upload_signs(std::span<const float> signs) override {
    return products_.weights().upload_signs(signs);
  }

  void download(Buffer from, std::span<float> values) override {
    stream_.download(from, std::as_writable_bytes(values));
  }

  void copy(Buffer from, Buffer to, int64_t bytes) override { stream_.copy(from, to, bytes); }

  void begin_step(const Batch& batch) override {
    batch_ = &batch;
    const Address page_ids = stream_.stage(batch.pages);
    attention_.begin_step(batch, page_ids);
    delta_net_.begin_step(batch, page_ids);
  }

  void embed(const Matrix& table, Rows output) override {
    stream_.begin_operation(describe_rows(kEmbed, output));
    products_.embed(stream_.stage(batch_->tokens), table, output);
  }

  void compute_angles(const RopeFrequencies& rope, Rows angles) override {
    vulkan::compute_angles(begin(kAngles, angles), *batch_, rope, angles);
  }

  void concatenate(std::span<const ProductInput> parts, Rows output) override {
    vulkan::concatenate(begin(kConcatenate, output), parts, output);
  }

  void add_rows(std::span<const ProductInput> parts, float scale, Rows output) override {
    vulkan::add_rows(begin(kAddRows, output), parts, scale, output);
  }

  void map_values(Rows input, const ValueMap& map, Rows output) override {
    vulkan::map_values(begin(kMapValues, output), input, map, output);
  }

  void multiply(const ProductInput& input, std::span<const Product> products) override {
    stream_.begin_operation(describe_products(input.rows.count, products));
    products_.multiply(input, products);
  }

  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                      Gating gating, Rows output, std::span<const Product> others) override {
    stream_.begin_operation(describe_gated(input.rows.count, gate, up, others));
    products_.multiply_gated(input, gate, up, gating, output, others);
  }

  void add_experts(const ProductInput& input, const Experts& experts, Rows router_logits,
                   Rows output) override {
    stream_.begin_operation(describe_experts(output.count, experts));
    mixture_.add(input, experts, router_logits, output);
  }

  void delta_net(const DeltaNetInput& input, const DeltaNetWeights& weights,
                 const StateLayer& state, std::optional<Rows> output) override {
    stream_.begin_operation(describe_delta_net(*batch_, state.layout));
    delta_net_.advance(input, weights, state, output);
  }

  void rotate_and_store(const AttentionInput& input, const KvLayer& cache) override {
    stream_.begin_operation(describe_attention(kStoreKeys, *batch_, input.queries, cache.layout));
    attention_.rotate_and_store(input, cache);
  }

  void attend(Rows queries, const KvLayer& cache, Rows output, std::optional<Rows> gates) override {
    stream_.begin_operation(
        describe_attention(kAttend, *batch_, queries, cache.layout, cache.rule.window));
    attention_.attend(cache, output, gates);
  }

  void add_table_rows(Rows table, std::span<const int32_t> indices, Rows output) override {
    select_rows(begin(kEmbed, output), table, indices, true, output);
  }

  void normalise(Rows rows, const LayerNorm& norm) override {
    vulkan::normalise(begin(kLayerNorm, rows), rows, norm);
  }

  void multiply_and_activate(Rows input, const Product& product, Activation activation) override {
    multiply({input}, {&product, 1});
    const Rows output = product.output.slice(0, input.count);
    vulkan::map_values(stream_, output, {.activation = activation}, output);
  }

  void attend_within_runs(const EncoderHeads& heads, Rows output) override {
    vulkan::attend_within_runs(begin(kAttendWithinRuns, output), *batch_, heads, output);
  }

  void average_runs(Rows from, Rows to) override {
    vulkan::average_runs(begin(kAverage, from), *batch_, from, to);
  }

  void normalise_and_rotate(Rows rows, int head_size, std::optional<Norm> norm,
                            std::optional<Rows> angles) override {
    vulkan::normalise_and_rotate(begin(kRotateHeads, rows), rows, head_size, norm, angles);
  }

  void attend_to_all(const EncoderHeads& heads, Rows output) override {
    vulkan::attend_to_all(begin(kAttendToAll, output), heads, output);
  }

  void convolve_runs(Rows input, const RunConvolution& convolution, Rows output) override {
    vulkan::convolve_runs(begin(kConvolve, output), *batch_, input, convolution, output);
  }

  void multiply_listed(const ProductInput& input, const Product& product,
                       std::span<const int32_t> listed) override {
    begin(kListedProduct, input.rows);
    products_.multiply_listed(input, product, listed);
  }

  void gather_output_rows(Rows from, Rows to) override {
    select_rows(begin(kGather, to), from, batch_->output_rows, false, to);
  }

  void sample(Rows logits, std::span<const SampleRequest> requests,
              std::span<SampledToken> results) override {
    begin(kSample, logits);
    sampler_.sample(logits, requests, results);
  }

  void flush() override { stream_.flush(); }
  void finish() override { stream_.finish(); }

 private:
  Stream& begin(OperationKind kind, Rows rows) {
    stream_.begin_operation(describe_rows(kind, rows));
    return stream_;
  }

  Stream stream_;
  Products products_{stream_};
  Mixture mixture_{stream_, products_};
  Attention attention_{stream_};
  DeltaNet delta_net_{stream_};
  Sampler sampler_{stream_};
  const Batch* batch_ = nullptr;
};

}  // namespace

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (const Card& card : list_cards(open_api())) devices.push_back(card.info);
  return devices;
}

// The contexts are never destroyed, since a driver may have ended before the process's statics do.
std::shared_ptr<Context> shared_context(int index) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, std::shared_ptr<Context>>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<Context>& context = contexts[index];
  if (context) return context;
  const std::vector<Card> cards = list_cards(open_api());
  if (index < 0 || index >= std::ssize(cards))
    throw DeviceError("there is no vulkan:" + std::to_string(index));
  return context = std::make_shared<Context>(open_api(), cards[index]);
}

std::unique_ptr<Backend> make_backend(std::shared_ptr<Context> context) {
  return std::make_unique<VulkanBackend>(std::move(context));
}

}  // namespace ternd::vulkan
