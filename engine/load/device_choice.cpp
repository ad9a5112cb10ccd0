#include "engine/load/device_choice.h"

#include <algorithm>
#include <fstream>
#include <initializer_list>
#include <string_view>

#include "engine/base/error.h"
#include "kernels/device_error.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNvidiaVendor = "0x10de";
constexpr std::string_view kDisplayClass = "0x03";  // VGA and 3D controllers, but not their audio

bool any_exists(const fs::path& root, std::initializer_list<std::string_view> paths) {
  std::error_code ignored;
  return std::ranges::any_of(
      paths, [&](std::string_view path) { return fs::exists(root / path, ignored); });
}

std::string first_word(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

// This needs no driver, so it finds the card after an upgrade has broken that.
bool has_card_on_bus(const fs::path& root) {
  std::error_code ignored;
  for (const auto& device : fs::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    if (first_word(device.path() / "vendor") == kNvidiaVendor &&
        first_word(device.path() / "class").starts_with(kDisplayClass)) {
      return true;
    }
  }
  return false;
}

// WSL has no device files, and brings the driver's tools instead.
bool has_driver_files(const fs::path& root) {
  return any_exists(root, {"dev/nvidiactl", "usr/lib/wsl/lib/nvidia-smi"});
}

// Docker, Podman and systemd-nspawn leave a file, and Kubernetes a variable.
bool is_container(const fs::path& root) {
  if (any_exists(root, {".dockerenv", "run/.containerenv", "run/systemd/container"})) return true;
  std::ifstream variables(root / "proc/self/environ");
  for (std::string variable; std::getline(variables, variable, '\0');) {
    if (variable.starts_with("KUBERNETES_SERVICE_HOST=")) return true;
  }
  return false;
}

cuda::DeviceInfo find_gpu(const std::vector<cuda::DeviceInfo>& gpus, int index) {
  std::string choices;
  for (const cuda::DeviceInfo& gpu : gpus) {
    if (gpu.index == index) return gpu;
    choices += fmt::format("{}cuda:{} ({})", choices.empty() ? "" : ", ", gpu.index, gpu.name);
  }
  fail("there is no cuda:{}; this machine has {}", index, choices);
}

DeviceChoice choose_without_cuda(const DeviceRequest& request, const fs::path& root) {
  if (request.kind == DeviceRequest::Kind::kCuda) {
    fail("this build has no CUDA back end; pass --device cpu");
  }
  if (has_driver_files(root)) {
    fail("this machine has an NVIDIA GPU, but this build has no CUDA back end; pass --device cpu");
  }
  if (!has_card_on_bus(root)) return {};
  return {
      .warning =
          "the CPU is in use: this machine has an NVIDIA GPU, but this build has no CUDA back end"};
}

// A container sees the host's bus, but only the device files that it was given.
DeviceChoice fall_back_to_cpu(const fs::path& root, std::string_view reason) {
  if (!has_driver_files(root)) {
    if (!has_card_on_bus(root)) return {};
    if (is_container(root)) {
      return {
          .warning =
              "the CPU is in use: the host has an NVIDIA GPU, but this container was given none"};
    }
  }
  fail("this machine has an NVIDIA GPU, but it cannot be used: {}; --device cpu does without it",
       reason);
}

}  // namespace

DeviceChoice choose_device(const DeviceRequest& request, const DeviceSurvey& survey) {
  if (request.kind == DeviceRequest::Kind::kCpu) return {};
  if (!survey.list_gpus) return choose_without_cuda(request, survey.root);
  try {
    return {find_gpu(survey.list_gpus(), request.index)};
  } catch (const DeviceError& error) {
    if (request.kind == DeviceRequest::Kind::kCuda) fail("no GPU can be used: {}", error.what());
    return fall_back_to_cpu(survey.root, error.what());
  }
}

}  // namespace ternd
