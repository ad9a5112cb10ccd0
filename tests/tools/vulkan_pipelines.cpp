// Has the first Vulkan card's compiler build the pipelines of every operation, weight type and
// cache type, and prints a line of JSON with the statistics of each. Nothing is run, so the card
// may be one that a driver only pretends to have. An argument picks the labels that hold it.

#include <array>
#include <cstdio>
#include <exception>
#include <functional>
#include <string>

#include "kernels/vulkan/context.h"
#include "kernels/vulkan/vulkan_backend.h"

namespace ternd {
namespace {

constexpr VkMemoryPropertyFlags kPlainMemory =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

std::string label;  // of the work that asks for pipelines now

void print_statistics(VkDevice device, const vulkan::Variant& variant, VkPipeline pipeline) {
  using Statistic = VkPipelineExecutableStatisticKHR;
  const auto list = vulkan::open_api().find<PFN_vkGetPipelineExecutableStatisticsKHR>(
      "vkGetPipelineExecutableStatisticsKHR");
  const VkPipelineExecutableInfoKHR info{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr,
                                         pipeline, 0};
  std::string line =
      R"({"label": ")" + label + R"(", "shader": ")" + std::string(variant.shader->name) + '"';
  for (const Statistic& each : vulkan::enumerate<Statistic>(
           [&](uint32_t*count, Statistic*items) { list(device, &info, count, items); },
           {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR})) {
    line += ", \"" + std::string(each.name) + "\": " + std::to_string(each.value.u64);
  }
  std::printf("%s}\n", line.c_str());
  std::fflush(stdout);
}

std::unique_ptr<Backend> open_idle_card() {
  vulkan::Api api = vulkan::open_api();
  api.AllocateCommandBuffers = [](auto, auto, auto) { return VK_SUCCESS; };
  api.BeginCommandBuffer = [](auto, auto) { return VK_SUCCESS; };
  api.EndCommandBuffer = [](auto) { return VK_SUCCESS; };
  api.CmdBindPipeline = [](auto, auto, auto) {};
  api.CmdPushConstants = [](auto, auto, auto, auto, auto, auto) {};
  api.CmdDispatch = [](auto, auto, auto, auto) {};
  api.CmdPipelineBarrier = [](auto, auto, auto, auto, auto, auto, auto, auto, auto, auto) {};
  api.CmdCopyBuffer = [](auto, auto, auto, auto, auto) {};
  api.CreateSemaphore = [](auto, auto, auto, auto) { return VK_SUCCESS; };
  api.QueueSubmit = [](auto, auto, auto, auto) { return VK_SUCCESS; };
  api.WaitSemaphores = [](auto, auto, auto) { return VK_SUCCESS; };
  api.GetPhysicalDeviceMemoryProperties2 = [](auto, auto memory) {
    memory->memoryProperties = {.memoryTypeCount = 1, .memoryTypes = {{kPlainMemory}}};
  };
  api.GetBufferMemoryRequirements = [](auto, auto, auto needs) { needs->memoryTypeBits = 1; };
  api.AllocateMemory = [](auto, auto, auto, auto) { return VK_SUCCESS; };
  api.BindBufferMemory = [](auto, auto, auto, auto) { return VK_SUCCESS; };
  api.GetBufferDeviceAddress = [](auto, auto) { return VkDeviceAddress{1} << 32; };
  api.MapMemory = [](auto, auto, auto, auto, auto, void** mapped) {
    static std::vector<std::byte> bytes(16 << 20);
    *mapped = bytes.data();
    return VK_SUCCESS;
  };
  vulkan::Card card = vulkan::list_cards(api).front();
  card.info.shares_ram = true;  // so that memory need not be there
  card.submission_work = INT64_MAX / 2;
  return vulkan::make_backend(std::make_shared<vulkan::Context>(api, card, print_statistics));
}

// Every buffer is the same small one, since no shader runs.
class Survey {
 public:
  explicit Survey(std::string_view wanted) : wanted_(wanted) {}

  void add_weights(const WeightFormat& format) {
    const std::string name(format.name);
    Matrix large{format.type, 32768, 4096, memory_};
    Matrix small{format.type, 4096, 4096, memory_};
    for (const int tokens : {1, 2, 4, 16, 32, 64}) {
      with(name + " tokens " + std::to_string(tokens), tokens, [&] {
        gpu_->multiply({rows(4096)},
                       std::array{Product{small, rows(4096)}, Product{large, rows(32768)}});
        gpu_->multiply_gated({rows(4096)}, small, small, Gating::kSilu, rows(4096), {});
      });
    }
    with(name + " rows", 1, [&] {
      gpu_->embed(small, rows(4096));
      gpu_->multiply_listed({rows(4096)}, {small, rows(4096)}, std::array{0});
    });
  }

  void add_cache(CacheType keys, CacheType values, int head_size, int group) {
    const KvLayout layout{2, head_size, keys, values};
    const KvLayer cache{
        memory_,
        1 << 20,
        layout,
        {.bias = {.pairs = {head_size == 256 ? 32 : head_size / 2}}, .pool = memory_}};
    for (const int tokens : {1, 64}) {
      with("cache " + std::string(cache_type_name(keys)) + " " +
               std::string(cache_type_name(values)) + " head " + std::to_string(head_size) +
               " tokens " + std::to_string(tokens),
           tokens, [&] {
             const Rows queries = rows(2 * group * head_size);
             gpu_->rotate_and_store({queries, rows(2 * head_size), rows(2 * head_size)}, cache);
             gpu_->attend(queries, cache, queries, {});
           });
    }
  }

  void add_others() {
    const Rows some = {memory_, 64, 1024};
    with("others", 64, [&] {
      for (const int block : {1024, 8192}) {
        const Matrix rotated{WeightType::kPQ2_0, 1024, 8192, memory_, Hadamard{memory_, block}};
        gpu_->multiply({rows(8192)}, std::array{Product{rotated, some}});
        gpu_->embed(rotated, rows(8192));
      }
      const Matrix matrix{WeightType::kMXFP4, 32 * 1024, 1024, memory_};
      for (const Gating gating : {Gating::kSilu, Gating::kGeluTanh, Gating::kClamped}) {
        gpu_->add_experts({some}, {matrix, matrix, matrix, 32, 4, gating}, rows(32), some);
      }
      for (const Activation activation :
           {Activation::kGelu, Activation::kTanh, Activation::kGeluTanh}) {
        gpu_->map_values(some, {.activation = activation}, some);
      }
      gpu_->delta_net({}, {}, {memory_, 1 << 20, 0, {16, 48}}, some);
      gpu_->compute_angles({memory_}, some);
      gpu_->add_rows({}, 1, some);
      gpu_->gather_output_rows(some, some);
      gpu_->average_runs(some, some);
      gpu_->normalise(some, {});
      gpu_->normalise_and_rotate(some, 64, {}, {});
      gpu_->attend_to_all({some, some, some, 64}, some);
      gpu_->convolve_runs(some, {memory_, some, 0, 2, 16}, some);
      gpu_->sample(some.slice(0, 1), std::array{SampleRequest{}}, sampled_);
    });
  }

 private:
  Rows rows(int width) const { return {memory_, static_cast<int>(batch_.tokens.size()), width}; }

  void with(const std::string& name, int tokens, const std::function<void()>& work) {
    if (name.find(wanted_) == std::string::npos) return;
    label = name;
    batch_.clear();
    batch_.add_run(0, std::vector<Token>(tokens), std::array{0}, tokens);
    gpu_->begin_step(batch_);
    work();
  }

  std::string_view wanted_;
  std::unique_ptr<Backend> gpu_ = open_idle_card();
  Buffer memory_ = gpu_->allocate(16 << 20);
  Batch batch_;
  std::array<SampledToken, 1> sampled_;
};

}  // namespace
}  // namespace ternd

int main(int argc, char** argv) try {
  using namespace ternd;
  Survey survey(argc > 1 ? argv[1] : "");
  for (const WeightFormat& format : kWeightFormats) survey.add_weights(format);
  for (const CacheType values : kCacheTypes) {
    survey.add_cache(values, values, 128, 1);
    survey.add_cache(values, values, 256, 6);
    if (is_turbo(values)) survey.add_cache(CacheType::kQ8_0, values, 64, 3);
  }
  survey.add_cache(CacheType::kTurbo3, CacheType::kTurbo3, kMaxHeadSize, 8);
  survey.add_others();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "vulkan_pipelines: %s\n", error.what());
  return 1;
}
