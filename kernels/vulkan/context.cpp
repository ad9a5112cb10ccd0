#include "kernels/vulkan/context.h"

#include <utility>

#include "kernels/device_error.h"
#include "kernels/vulkan/spirv.h"

namespace ternd::vulkan {
namespace {

VkDevice open_card(const Api& api, const Card& card, bool keeps_statistics) {
  Features features(card.matrices.has_value());
  for (const Features::Needed& needed : features.needed()) *needed.flag = VK_TRUE;
  std::vector<const char*> extensions;
  if (card.tells_budget) extensions.push_back(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  if (card.matrices) {
    extensions.push_back(kCooperativeExtension);
    features.cooperative.cooperativeMatrix = features.v12.shaderInt8 = VK_TRUE;
    features.v12.vulkanMemoryModel = features.v12.vulkanMemoryModelDeviceScope = VK_TRUE;
  }
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, nullptr,
      VK_TRUE};
  if (keeps_statistics) {
    extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    statistics.pNext = std::exchange(features.all.pNext, &statistics);
  }
  const float priority = 0.5F;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = card.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &features.all,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = nullptr;
  require(api.CreateDevice(card.handle, &info, nullptr, &device), "opening the GPU");
  return device;
}

}  // namespace

Context::Context(const Api& api, Card card, Inspector inspector)
    : api_(api), card_(std::move(card)), inspector_(std::move(inspector)) {
  if (!card_.info.fault.empty()) throw DeviceError(card_.info.name + ": " + card_.info.fault);
  device_ = open_card(api_, card_, inspector_ != nullptr);
  api_.GetDeviceQueue(device_, card_.queue_family, 0, &queue_);
  const VkPushConstantRange parameters{VK_SHADER_STAGE_COMPUTE_BIT, 0, kMostParameterBytes};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &parameters};
  const VkResult result = api_.CreatePipelineLayout(device_, &layout, nullptr, &layout_);
  if (result != VK_SUCCESS) api_.DestroyDevice(device_, nullptr);
  require(result, "opening the GPU");
}

Context::~Context() {
  for (const auto& [variant, made] : pipelines_)
    api_.DestroyPipeline(device_, made.handle, nullptr);
  for (const auto& [shader, loaded] : modules_) api_.DestroyShaderModule(device_, loaded, nullptr);
  api_.DestroyPipelineLayout(device_, layout_, nullptr);
  api_.DestroyDevice(device_, nullptr);
}

const Pipeline& Context::pipeline(const Variant& variant, uint32_t parameter_bytes) {
  const std::lock_guard lock(pipelines_mutex_);
  if (const auto found = pipelines_.find(variant); found != pipelines_.end()) return found->second;
  return pipelines_.emplace(variant, Pipeline{compile(variant), parameter_bytes}).first->second;
}

void Context::submit(const VkSubmitInfo& info) {
  const std::lock_guard lock(queue_mutex_);
  require(api_.QueueSubmit(queue_, 1, &info, nullptr), "starting a step");
}

int64_t Context::free_bytes() const {
  const int64_t untaken = card_.info.bytes - taken_bytes_;
  if (!card_.tells_budget) return untaken;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                           &budget};
  api_.GetPhysicalDeviceMemoryProperties2(card_.handle, &memory);
  const auto left =
      static_cast<int64_t>(budget.heapBudget[card_.heap] - budget.heapUsage[card_.heap]);
  return std::max<int64_t>(std::min(left, untaken), 0);
}

size_t Context::VariantHash::operator()(const Variant& variant) const {
  size_t hash = std::hash<const Shader*>()(variant.shader);
  for (const int32_t constant : variant.constants) hash = hash * 31 + constant;
  return hash;
}

VkShaderModule Context::module_of(const Shader& shader) {
  VkShaderModule& loaded = modules_[&shader];
  if (loaded != nullptr) return loaded;
  const std::vector<uint32_t> code = adapt_shader(shader.code);
  const VkShaderModuleCreateInfo info{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = code.size() * sizeof(uint32_t),
                                      .pCode = code.data()};
  require(api_.CreateShaderModule(device_, &info, nullptr, &loaded), "loading a shader");
  return loaded;
}

VkPipeline Context::compile(const Variant& variant) {
  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t id = 0; id < static_cast<uint32_t>(variant.count); ++id) {
    entries.push_back({id, id * uint32_t{sizeof(int32_t)}, sizeof(int32_t)});
  }
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       sizeof variant.constants, variant.constants.data()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo lanes{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(variant.lanes)};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = variant.lanes > 0 ? &lanes : nullptr,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module_of(*variant.shader),
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout_};
  if (variant.has_full_subgroups)
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  if (inspector_) info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  VkPipeline made = nullptr;
  require(api_.CreateComputePipelines(device_, nullptr, 1, &info, nullptr, &made),
          "compiling a shader");
  if (inspector_) inspector_(device_, variant, made);
  return made;
}

}  // namespace ternd::vulkan
