#include "kernels/cuda/cuda_driver.h"

#include <fstream>

#include "kernels/cuda/cuda_backend.h"

namespace ternd::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNvidiaVendor = "0x10de";
constexpr std::string_view kDisplayClass = "0x03";  // VGA and 3D controllers, but not their audio

std::string first_word(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

CardSign find_cards(const fs::path& root) {
  std::error_code ignored;
  // WSL has no device files, and brings the driver's tools instead.
  for (const char* file : {"dev/nvidiactl", "usr/lib/wsl/lib/nvidia-smi"}) {
    if (fs::exists(root / file, ignored)) return CardSign::kDeviceFiles;
  }
  // The bus needs no driver, so it shows the card even after an upgrade has broken that.
  for (const auto& device : fs::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    if (first_word(device.path() / "vendor") == kNvidiaVendor &&
        first_word(device.path() / "class").starts_with(kDisplayClass)) {
      return CardSign::kOnBus;
    }
  }
  return CardSign::kNone;
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (const Gpu& gpu : list_gpus()) {
    devices.push_back({.index = gpu.index,
                       .name = gpu.name,
                       .bytes = gpu.memory_bytes,
                       .bytes_per_second = gpu.bytes_per_second,
                       .step_tokens = 512,
                       .drives_display = gpu.drives_display,
                       .identity = gpu.name + " with " + std::to_string(gpu.multiprocessors) +
                                   " multiprocessors, driver " + std::to_string(gpu.driver)});
  }
  return devices;
}

}  // namespace

Driver driver() {
  Driver row{.name = "cuda",
             .title = "CUDA",
             .is_gpu = true,
             .targets = built_for(),
             .maker = "NVIDIA",
             .find_cards = find_cards};
  if (row.targets.empty()) return row;
  row.list = list_devices;
  row.open = [](int index, const CpuOptions&) { return make_backend(index); };
  return row;
}

}  // namespace ternd::cuda
