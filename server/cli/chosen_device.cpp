#include "server/cli/chosen_device.h"

#include <spdlog/spdlog.h>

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

}  // namespace

Device chosen_device(const Config& config) { return choose_for(config).device; }

StartedDevice start_gpu(const Config& config, StartUpChecks start_up) {
  const DeviceChoice choice = choose_for(config);
  if (choice.device.is_gpu()) {
    if (start_up == StartUpChecks::kSkip) return start_device(choice.device, {});
    return start_device(choice.device, checks::all_checks(checks::Depth::kStartUp));
  }
  if (choice.warning) spdlog::warn(with_flags(*choice.warning));
  for (const auto& [key, note] : kIgnoredOnCpu) {
    if (config.choices.contains(key)) spdlog::info(note);
  }
  return {};
}

}  // namespace ternd
