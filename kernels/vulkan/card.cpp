#include "kernels/vulkan/card.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "kernels/device_error.h"
#include "kernels/vulkan/shaders/parameters.h"

namespace ternd::vulkan {
namespace {

constexpr uint32_t kIntelVendor = 0x8086;
constexpr uint32_t kGroupThreads = 256;
constexpr uint32_t kLeastSharedBytes = 32 << 10;
constexpr uint64_t kLargestChunk = uint64_t{1} << 30;

// VkCooperativeMatrixPropertiesKHR, which Debian 12's headers lack.
struct CooperativeProperties {
  static constexpr int kInt8 = 3;
  static constexpr int kInt32 = 5;
  static constexpr int kSubgroup = 3;

  VkStructureType sType = static_cast<VkStructureType>(1000506001);
  void* pNext = nullptr;
  int m = 0, n = 0, k = 0;
  int a_type = 0, b_type = 0, c_type = 0, result_type = 0;
  VkBool32 saturates = VK_FALSE;
  int scope = 0;
};

std::optional<MatrixShape> find_matrices(const Api& api, const Card& card) {
  // The A770's generation, whose subgroups go down to 8, is slower with them.
  if (card.most_lanes == 0 || (card.is_intel && card.least_lanes < 16)) return {};
  using Properties = CooperativeProperties;
  const auto list = api.find<VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, Properties*)>(
      "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  if (list == nullptr) return {};
  const int lanes = card.nearest_lanes(card.is_intel ? 16 : 32, kGroupThreads);
  // Lavapipe offers them at any width, but its compiler crashes unless a subgroup has eight lanes.
  if (card.is_software && lanes != 8) return {};
  for (const Properties& each : enumerate<Properties>(
           [&](uint32_t*count, Properties*items) { list(card.handle, count, items); })) {
    const bool has_types = each.a_type == Properties::kInt8 && each.b_type == Properties::kInt8 &&
                           each.c_type == Properties::kInt32 &&
                           each.result_type == Properties::kInt32 && each.saturates == VK_FALSE;
    const bool fits = lanes > 0 && each.m <= 16 && each.n <= 32 && each.k >= 8 && each.k <= 32 &&
                      shader::kTileRows / each.n * lanes <= int{kGroupThreads} &&
                      each.m * each.n >= lanes;
    if (has_types && fits && each.scope == Properties::kSubgroup) {
      return MatrixShape{each.m, each.n, each.k, lanes};
    }
  }
  return {};
}

void read_memory(const Api& api, Card& card) {
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  api.GetPhysicalDeviceMemoryProperties2(card.handle, &memory);
  int64_t largest = 0;
  for (uint32_t index = 0; index < memory.memoryProperties.memoryHeapCount; ++index) {
    const VkMemoryHeap& heap = memory.memoryProperties.memoryHeaps[index];
    const auto bytes = static_cast<int64_t>(heap.size);
    if (card.info.shares_ram) card.info.bytes += bytes;
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0 || bytes <= largest) continue;
    largest = bytes;
    card.heap = index;
  }
  if (!card.info.shares_ram) card.info.bytes = largest;
}

// A queue that draws nothing leaves the desktop its own.
bool find_queue(const Api& api, Card& card) {
  const auto families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
    api.GetPhysicalDeviceQueueFamilyProperties(card.handle, count, items);
  });
  bool is_found = false;
  for (uint32_t index = 0; index < families.size(); ++index) {
    const VkQueueFlags flags = families[index].queueFlags;
    if ((flags & VK_QUEUE_COMPUTE_BIT) == 0 || families[index].timestampValidBits == 0) continue;
    if (is_found && (flags & VK_QUEUE_GRAPHICS_BIT) != 0) continue;
    is_found = true;
    card.queue_family = index;
    card.tick_bits = static_cast<int>(families[index].timestampValidBits);
  }
  return is_found;
}

// Fills in what only Vulkan 1.3 tells, and gives the card's fault, if it has one.
std::string read_abilities(const Api& api, Card& card) {
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
                                         &v13};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                         &v12};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  api.GetPhysicalDeviceProperties2(card.handle, &all);
  const VkPhysicalDeviceLimits& limits = all.properties.limits;
  card.info.identity = card.info.name + ", " + v12.driverName + " " + v12.driverInfo + " (" +
                       std::to_string(all.properties.driverVersion) + ")";
  card.chunk_bytes = static_cast<int64_t>(
      std::min({kLargestChunk, v11.maxMemoryAllocationSize, v13.maxBufferSize}));
  card.has_fast_dots = v13.integerDotProduct4x8BitPackedSignedAccelerated != VK_FALSE;
  card.tick_nanoseconds = limits.timestampPeriod;
  if ((v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0) {
    card.least_lanes = static_cast<int>(v13.minSubgroupSize);
    card.most_lanes = static_cast<int>(v13.maxSubgroupSize);
    card.most_subgroups =
        static_cast<int>(std::min(v13.maxComputeWorkgroupSubgroups, kGroupThreads));
  }

  const auto extensions = enumerate<VkExtensionProperties>([&](uint32_t* count, auto items) {
    api.EnumerateDeviceExtensionProperties(card.handle, nullptr, count, items);
  });
  const auto has_extension = [&](std::string_view name) {
    return std::ranges::any_of(extensions,
                               [&](const auto& each) { return each.extensionName == name; });
  };
  card.tells_budget = has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  Features features(has_extension(kCooperativeExtension));
  api.GetPhysicalDeviceFeatures2(card.handle, &features.all);
  if (features.cooperative.cooperativeMatrix != VK_FALSE && features.v12.shaderInt8 != VK_FALSE) {
    card.matrices = find_matrices(api, card);
  }
  for (const auto& [name, flag] : features.needed()) {
    if (*flag == VK_FALSE) return std::string("its driver lacks ") + name;
  }
  if ((v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) == 0 ||
      v13.minSubgroupSize < 4) {
    return "it has no shuffles among four threads";
  }
  if (limits.maxComputeWorkGroupInvocations < kGroupThreads ||
      limits.maxComputeSharedMemorySize < kLeastSharedBytes) {
    return "its groups have fewer than 256 threads, or less than 32 KiB of shared memory";
  }
  return find_queue(api, card) ? "" : "it has no queue that computes and tells the time";
}

Card describe_card(const Api& api, VkPhysicalDevice handle, int index) {
  VkPhysicalDeviceProperties properties{};
  api.GetPhysicalDeviceProperties(handle, &properties);
  const bool is_discrete = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  Card card{.handle = handle,
            .info = {.index = index,
                     .name = properties.deviceName,
                     .shares_ram = !is_discrete,
                     .step_tokens = is_discrete ? 512 : 256},
            .is_software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
            .is_intel = properties.vendorID == kIntelVendor,
            .submission_work = is_discrete ? 300'000'000'000 : 30'000'000'000};
  card.info.compiles_late = !card.is_software;  // which is too slow for a pause to matter
  card.resident_groups = is_discrete ? 256 : card.is_software ? 8 : 64;
  const uint32_t version = properties.apiVersion;
  if (version < VK_API_VERSION_1_3) {
    card.info.fault = "its driver has Vulkan 1." + std::to_string(VK_API_VERSION_MINOR(version)) +
                      ", and ternd needs 1.3";
    return card;
  }
  read_memory(api, card);
  card.info.fault = read_abilities(api, card);
  return card;
}

}  // namespace

int Card::nearest_lanes(int lanes, int threads) const {
  if (lanes == 0 || most_lanes == 0) return 0;
  lanes = std::clamp(lanes, least_lanes, most_lanes);
  while (lanes * most_subgroups < threads && lanes < most_lanes) lanes *= 2;
  return lanes * most_subgroups >= threads && lanes <= threads ? lanes : 0;
}

Features::Features(bool has_matrices) {
  if (has_matrices) v13.pNext = &cooperative;
}

std::vector<Features::Needed> Features::needed() {
  return {{"shaderInt64", &all.features.shaderInt64},
          {"storageBuffer16BitAccess", &v11.storageBuffer16BitAccess},
          {"bufferDeviceAddress", &v12.bufferDeviceAddress},
          {"hostQueryReset", &v12.hostQueryReset},
          {"timelineSemaphore", &v12.timelineSemaphore},
          {"computeFullSubgroups", &v13.computeFullSubgroups},
          {"maintenance4", &v13.maintenance4},
          {"shaderIntegerDotProduct", &v13.shaderIntegerDotProduct},
          {"subgroupSizeControl", &v13.subgroupSizeControl}};
}

std::vector<Card> list_cards(const Api& api) {
  std::vector<Card> cards;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>([&](uint32_t*count, auto items) {
         if (api.EnumeratePhysicalDevices(api.instance, count, items) < 0) *count = 0;
       })) {
    cards.push_back(describe_card(api, handle, static_cast<int>(cards.size())));
  }
  if (!cards.empty()) return cards;
  throw DeviceError(
      "no Vulkan driver shows a device to this process; on Linux it must be able to open "
      "/dev/dri/renderD*, which takes the group `render`");
}

}  // namespace ternd::vulkan
