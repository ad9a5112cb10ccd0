#include "kernels/sycl/cards.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "kernels/os/os.h"
#include "kernels/sycl/sycl_driver.h"

namespace ternd::sycl {
namespace {

namespace about = api::info::device;

// An A770's, which a device of type CPU is held to as well.
constexpr int64_t kLargestAllocation = (int64_t{4} << 30) - 8192;

// The runtime keeps compiled kernels on disk only if asked. It reads this as it starts.
[[maybe_unused]] const bool kCachesKernels =
    std::getenv("SYCL_CACHE_PERSISTENT") != nullptr ||
    os::set_environment_variable("SYCL_CACHE_PERSISTENT", "1");

// GPUs come first. Level Zero and OpenCL may both offer a card, and then only the first counts.
std::vector<api::device> find_devices() {
  std::vector<api::device> devices = api::device::get_devices(api::info::device_type::gpu);
  const auto is_opencl = [](const api::device& device) {
    return device.get_backend() == api::backend::opencl;
  };
  if (!std::ranges::all_of(devices, is_opencl)) std::erase_if(devices, is_opencl);
  std::ranges::copy(api::device::get_devices(api::info::device_type::cpu),
                    std::back_inserter(devices));
  if (!devices.empty()) return devices;
  throw DeviceError(
      "SYCL finds no device; an Arc card needs Intel's Level Zero driver (libze-intel-gpu1 and "
      "libze1), and the right to open /dev/dri/renderD*");
}

std::string find_fault(const api::device& device) {
  using enum api::aspect;
  for (const auto& [aspect, name] : {std::pair{usm_device_allocations, "pointers to its memory"},
                                     {usm_host_allocations, "pointers to the host's memory"},
                                     {fp16, "16-bit floats"},
                                     {atomic64, "64-bit atomics"}}) {
    if (!device.has(aspect)) return std::string("it lacks ") + name;
  }
  const std::vector<size_t> sizes = device.get_info<about::sub_group_sizes>();
  if (std::ranges::count(sizes, 16) == 0 || std::ranges::count(sizes, 32) == 0) {
    return "it lacks sub-groups of 16 or of 32";
  }
  if (device.get_info<about::max_work_group_size>() < kMostGroupThreads ||
      device.get_info<about::local_mem_size>() < kMostLocalBytes) {
    return "its groups have fewer than 1,024 threads, or less than 64 KiB of local memory";
  }
  return "";
}

// SYCL deprecates this question, and has no other that tells an integrated GPU.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
bool uses_ram(const api::device& device) {
  return !device.is_gpu() || device.get_info<about::host_unified_memory>();
}
#pragma GCC diagnostic pop

DeviceInfo describe_device(const api::device& device, int index) {
  const std::string name = device.get_info<about::name>();
  const auto largest = static_cast<int64_t>(device.get_info<about::max_mem_alloc_size>());
  return {.index = index,
          .name = name.substr(0, name.find_last_not_of(' ') + 1),
          .shares_ram = uses_ram(device),
          .bytes = static_cast<int64_t>(device.get_info<about::global_mem_size>()),
          .step_tokens = uses_ram(device) ? 256 : 512,
          .identity = name + " through SYCL, driver " + device.get_info<about::driver_version>(),
          .fault = find_fault(device),
          // A device of type CPU is too slow for a pause to matter.
          .compiles_late = device.is_gpu(),
          .largest_allocation = device.is_gpu() ? largest : std::min(largest, kLargestAllocation)};
}

// Four of Intel's vector engines count as a multiprocessor, since they run 32 threads.
Gpu describe_gpu(const api::device& device, const DeviceInfo& info) {
  const auto engines = static_cast<int>(device.get_info<about::max_compute_units>());
  return {.index = info.index,
          .name = info.name,
          .place = "sycl:" + std::to_string(info.index),
          .multiprocessors = std::max(engines / 4, 2),
          .shared_bytes = kMostLocalBytes,
          .memory_bytes = info.bytes};
}

}  // namespace

std::string built_for() { return "SPIR-V with packed dot products"; }

std::vector<DeviceInfo> list_devices() {
  return guarded("looking for devices", [] {
    std::vector<DeviceInfo> infos;
    for (const api::device& device : find_devices()) {
      infos.push_back(describe_device(device, static_cast<int>(infos.size())));
    }
    return infos;
  });
}

Card& open_card(int index) {
  static std::mutex mutex;
  // Never freed, since the runtime may shut down before static objects do.
  static auto& cards = *new std::map<int, Card*>;
  const std::lock_guard lock(mutex);
  if (cards.contains(index)) return *cards[index];
  return *guarded("opening the GPU", [&] {
    const std::vector<api::device> devices = find_devices();
    if (index < 0 || index >= std::ssize(devices)) {
      throw DeviceError("there is no sycl:" + std::to_string(index));
    }
    const api::device& device = devices[index];
    const DeviceInfo info = describe_device(device, index);
    if (!info.fault.empty()) throw DeviceError(info.name + " cannot be used: " + info.fault);
    return cards[index] = new Card{device, api::context(device), info, describe_gpu(device, info)};
  });
}

// Only some drivers tell what other programs hold.
int64_t Card::free_bytes() const {
  const int64_t unallocated = info.bytes - allocated_bytes;
  if (!device.has(api::aspect::ext_intel_free_memory)) return unallocated;
  return guarded("measuring free memory", [&] {
    return std::min<int64_t>(unallocated,
                             device.get_info<api::ext::intel::info::device::free_memory>());
  });
}

}  // namespace ternd::sycl
