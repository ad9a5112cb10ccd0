#include "server/cli/chosen_device.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "engine/load/device_choice.h"

namespace ternd {
namespace {

constexpr std::pair<const char*, const char*> kIgnoredOnCpu[] = {
    {"engine.gpu_layers", "-ngl is ignored on the CPU"},
    {"engine.cpu_expert_layers", "--n-cpu-moe is ignored on the CPU"},
    {"cache.host_memory", "--cache-ram is ignored on the CPU, where the whole cache is in RAM"},
};

DeviceChoice choose_for(const Config& config) {
  DeviceSurvey survey;
  if (!cuda::built_for().empty()) survey.list_gpus = cuda::list_devices;
  DeviceChoice choice = choose_device(config.device, survey);
  if (choice.gpu && config.memory.gpu_layers == 0) {
    return {.warning = "the CPU is in use, since -ngl is 0"};
  }
  return choice;
}

}  // namespace

std::optional<cuda::DeviceInfo> choose_gpu(const Config& config) { return choose_for(config).gpu; }

void check_device(const Config& config) { choose_for(config); }

StartedDevice start_gpu(const Config& config, StartUpChecks start_up) {
  const DeviceChoice choice = choose_for(config);
  if (const std::optional<cuda::DeviceInfo>& gpu = choice.gpu) {
    std::vector<checks::Check> wanted;
    if (start_up == StartUpChecks::kRun) wanted = checks::all_checks(checks::Depth::kStartUp);
    return start_device(
        fmt::format("cuda:{} ({})", gpu->index, gpu->name),
        [&] { return cuda::make_backend(gpu->index); }, wanted);
  }
  if (!choice.warning.empty()) spdlog::warn(choice.warning);
  for (const auto& [key, note] : kIgnoredOnCpu) {
    if (config.choices.contains(key)) spdlog::info(note);
  }
  return {};
}

}  // namespace ternd
