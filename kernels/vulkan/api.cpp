#include "kernels/vulkan/api.h"

#include <string>

#include "kernels/device_error.h"
#include "kernels/os/os.h"

namespace ternd::vulkan {
namespace {

std::string explain_result(VkResult result) {
  switch (result) {
    case VK_ERROR_DEVICE_LOST: return "the device was lost";
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the machine is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not start";
    default: return "error " + std::to_string(result);
  }
}

Api load_api() {
  Api api{.GetInstanceProcAddr =
              reinterpret_cast<PFN_vkGetInstanceProcAddr>(os::find_vulkan_entry())};
  if (api.GetInstanceProcAddr == nullptr) {
    throw DeviceError("the Vulkan loader is not installed (on Debian and Ubuntu, libvulkan1)");
  }
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "ternd",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  const VkResult result =
      api.find<PFN_vkCreateInstance>("vkCreateInstance")(&info, nullptr, &api.instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
    throw DeviceError("no Vulkan driver is installed (for Intel and AMD, mesa-vulkan-drivers)");
  }
  require(result, "starting");
#define TERND_FIND(name)                         \
  api.name = api.find<PFN_vk##name>("vk" #name); \
  if (api.name == nullptr) throw DeviceError("the Vulkan loader is too old: it lacks vk" #name);
  TERND_VULKAN_FUNCTIONS(TERND_FIND)
#undef TERND_FIND
  return api;
}

}  // namespace

const Api& open_api() {
  static const Api api = load_api();
  return api;
}

void require(VkResult result, const char* doing) {
  if (result == VK_SUCCESS) return;
  throw DeviceError(std::string("Vulkan failed while ") + doing + ": " + explain_result(result));
}

}  // namespace ternd::vulkan
