#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <vector>

// Vulkan's functions, which are looked up at run time so that the program starts without them.
namespace ternd::vulkan {

// clang-format off
#define TERND_VULKAN_FUNCTIONS(X)                                                                  \
  X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory)            \
  X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdPipelineBarrier) X(CmdPushConstants)     \
  X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines)              \
  X(CreateDevice) X(CreatePipelineLayout) X(CreateQueryPool) X(CreateSemaphore)                    \
  X(CreateShaderModule) X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDevice) X(DestroyPipeline) \
  X(DestroyPipelineLayout) X(DestroyQueryPool) X(DestroySemaphore) X(DestroyShaderModule)          \
  X(EndCommandBuffer) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices)            \
  X(FreeCommandBuffers) X(FreeMemory) X(GetBufferDeviceAddress) X(GetBufferMemoryRequirements)     \
  X(GetDeviceQueue) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties2)            \
  X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2)                                   \
  X(GetPhysicalDeviceQueueFamilyProperties) X(GetQueryPoolResults) X(MapMemory) X(QueueSubmit)     \
  X(ResetQueryPool) X(WaitSemaphores)
// clang-format on

struct Api {
  VkInstance instance = nullptr;
  PFN_vkGetInstanceProcAddr GetInstanceProcAddr = nullptr;
#define TERND_DECLARE(name) PFN_vk##name name = nullptr;
  TERND_VULKAN_FUNCTIONS(TERND_DECLARE)
#undef TERND_DECLARE

  template <typename Function>
  Function find(const char* name) const {
    return reinterpret_cast<Function>(GetInstanceProcAddr(instance, name));
  }
};

// The process's one instance. Throws a DeviceError that says why there is none.
const Api& open_api();

// Throws a DeviceError unless the result is success. `doing` completes "Vulkan failed while".
void require(VkResult result, const char* doing);

// For the functions that give a number of items, and then the items.
template <typename Item, typename Call>
std::vector<Item> enumerate(const Call& call, const Item& blank = {}) {
  uint32_t count = 0;
  call(&count, nullptr);
  std::vector<Item> items(count, blank);
  call(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace ternd::vulkan
