#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/driver.h"
#include "kernels/vulkan/api.h"

namespace ternd::vulkan {

inline constexpr const char* kCooperativeExtension = "VK_KHR_cooperative_matrix";

// A card's product of int8 matrices: tokens by depth, times depth by rows.
struct MatrixShape {
  int tokens = 0;
  int rows = 0;
  int depth = 0;
  int lanes = 0;  // of the subgroup that holds them
};

// All that the back end asks about a physical device. Tests lower its limits.
struct Card {
  VkPhysicalDevice handle = nullptr;
  DeviceInfo info;
  bool is_software = false;
  bool is_intel = false;
  bool has_fast_dots = false;  // of packed bytes
  uint32_t queue_family = 0;
  uint32_t heap = 0;  // of its own memory
  bool tells_budget = false;
  int64_t chunk_bytes = 0;  // the most of a pool or a matrix that one allocation holds
  int resident_groups = 0;  // of 256 threads, that keep it busy: an estimate
  // The subgroup sizes that a pipeline may ask for, if it may.
  int least_lanes = 0;
  int most_lanes = 0;
  int most_subgroups = 0;
  std::optional<MatrixShape> matrices;  // only where they may be faster than dot products
  double tick_nanoseconds = 0;
  int tick_bits = 0;
  // A submission ends after so many multiply-adds, since a system resets a card that is busy with
  // one for about two seconds.
  int64_t submission_work = 0;

  // The nearest size to `lanes` that a group of so many threads can have, or 0 for the driver's.
  int nearest_lanes(int lanes, int threads) const;
};

// The features that the shaders need, as a chain from `all`.
struct Features {
  explicit Features(bool has_matrices);
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  // VkPhysicalDeviceCooperativeMatrixFeaturesKHR, which Debian 12's headers lack.
  struct Cooperative {
    VkStructureType sType = static_cast<VkStructureType>(1000506000);
    void* pNext = nullptr;
    VkBool32 cooperativeMatrix = VK_FALSE;
    VkBool32 cooperativeMatrixRobustBufferAccess = VK_FALSE;
  };

  struct Needed {
    const char* name;
    VkBool32* flag;
  };
  std::vector<Needed> needed();

  Cooperative cooperative;
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &v13};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12};
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
};

// As `list_devices`. Those that cannot be used have a fault.
std::vector<Card> list_cards(const Api& api);

}  // namespace ternd::vulkan
