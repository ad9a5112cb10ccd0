#include "server/cli/chosen_device.h"

#include <spdlog/spdlog.h>

#include <map>
#include <mutex>
#include <utility>

#include "server/config/flag_names.h"

namespace ternd {
namespace {

constexpr std::pair<const char*, const char*> kIgnoredOnCpu[] = {
    {"engine.gpu_layers", "-ngl is ignored on the CPU"},
    {"engine.cpu_expert_layers", "--n-cpu-moe is ignored on the CPU"},
    {"cache.host_memory", "--cache-ram is ignored on the CPU, where the whole cache is in RAM"},
};

DeviceChoice choose_for(const Config& config) {
  return choose_device({config.device.driver, config.device.index, config.memory.gpu_layers != 0});
}

StartedDevice start_checked(const Device& device) {
  static std::mutex mutex;
  static std::map<std::string, std::optional<std::string>> inexactness;  // of those checked
  const std::lock_guard lock(mutex);
  if (const auto known = inexactness.find(device.label()); known != inexactness.end()) {
    return {start_device(device, {}).backend, known->second};
  }
  StartedDevice started = start_device(device, checks::all_checks(checks::Depth::kStartUp));
  inexactness[device.label()] = started.inexactness;
  return started;
}

}  // namespace

Device chosen_device(const Config& config) { return choose_for(config).device; }

std::vector<Device> planned_devices(const Config& config) {
  std::vector<Device> devices{chosen_device(config)};
  if (devices.front().is_gpu()) devices.push_back(cpu_device());
  return devices;
}

std::vector<std::string> memory_names(const Config& config) {
  std::vector<std::string> names;
  for (const Device& device : planned_devices(config)) names.push_back(device.memory_name());
  return names;
}

StartedDevice start_gpu(const Config& config, StartUpChecks start_up) {
  const DeviceChoice choice = choose_for(config);
  if (choice.device.is_gpu()) {
    if (start_up == StartUpChecks::kSkip) return start_device(choice.device, {});
    return start_checked(choice.device);
  }
  if (choice.warning) spdlog::warn(with_flags(*choice.warning));
  for (const auto& [key, note] : kIgnoredOnCpu) {
    if (config.choices.contains(key)) spdlog::info(note);
  }
  return {};
}

}  // namespace ternd
