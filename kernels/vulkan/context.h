#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <unordered_map>

#include "kernels/vulkan/card.h"
#include "kernels/vulkan/shaders.h"

namespace ternd::vulkan {

struct Pipeline {
  VkPipeline handle = nullptr;
  uint32_t parameter_bytes = 0;
};

// An open card: its one queue, and the pipelines made so far. Any thread may use it.
class Context {
 public:
  // Is shown each new pipeline, which then keeps its compiler's statistics.
  using Inspector =
      std::function<void(VkDevice device, const Variant& variant, VkPipeline pipeline)>;

  // Throws a DeviceError if the card has a fault, or cannot be opened.
  Context(const Api& api, Card card, Inspector inspector = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Api& api() const { return api_; }
  const Card& card() const { return card_; }
  VkDevice device() const { return device_; }
  VkPipelineLayout layout() const { return layout_; }

  // Compiles the variant at its first use. The pipeline keeps its address.
  const Pipeline& pipeline(const Variant& variant, uint32_t parameter_bytes);

  void submit(const VkSubmitInfo& info);

  // What is left of the card's own memory. A driver that does not tell is taken to serve only us.
  int64_t free_bytes() const;
  void count_taken(int64_t bytes) { taken_bytes_ += bytes; }

 private:
  struct VariantHash {
    size_t operator()(const Variant& variant) const;
  };

  VkShaderModule module_of(const Shader& shader);
  VkPipeline compile(const Variant& variant);

  Api api_;
  Card card_;
  Inspector inspector_;
  VkDevice device_ = nullptr;
  VkPipelineLayout layout_ = nullptr;
  std::atomic<int64_t> taken_bytes_ = 0;

  std::mutex queue_mutex_;
  VkQueue queue_ = nullptr;

  std::mutex pipelines_mutex_;
  std::map<const Shader*, VkShaderModule> modules_;
  std::unordered_map<Variant, Pipeline, VariantHash> pipelines_;
};

}  // namespace ternd::vulkan
