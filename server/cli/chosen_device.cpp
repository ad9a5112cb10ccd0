#include "server/cli/chosen_device.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <map>
#include <mutex>
#include <utility>

#include "engine/base/host.h"
#include "engine/load/card_trial.h"
#include "server/cli/chosen_draft.h"
#include "server/cli/model_source.h"
#include "server/config/flag_names.h"

namespace ternd {
namespace {

constexpr std::pair<const char*, const char*> kIgnoredOnCpu[] = {
    {"engine.gpu_layers", "-ngl is ignored on the CPU"},
    {"engine.cpu_expert_layers", "--n-cpu-moe is ignored on the CPU"},
    {"engine.tensor_split", "-ts is ignored on the CPU"},
    {"engine.main_gpu", "-mg is ignored on the CPU"},
    {"cache.host_memory", "--cache-ram is ignored on the CPU, where the whole cache is in RAM"},
};

// The verdicts on the cards that `auto` has on trial. A model keeps its verdict while the settings
// that decide it stay the same, since by then it may hold their memory itself.
class Verdicts {
 public:
  // Without `file` it reads the model's own, and there is no verdict until that has been fetched.
  std::optional<UserMessage> objection(const DeviceChoice& choice, const Config& config,
                                       const gguf::File* file) {
    const std::lock_guard lock(mutex_);
    const MemoryOptions& memory = config.memory;
    std::vector<std::string> cards;
    for (const Device& card : choice.all()) {
      cards.push_back(fmt::format("{}={}", card.memory_name(), card.share));
    }
    const std::string settings = fmt::format(
        "{} {} {} {} {} {} {} {} {}", config.model, config.draft_model, memory.context.value_or(0),
        cache_type_name(memory.key_type), cache_type_name(memory.value_type),
        memory.cache_tokens.value_or(0), memory.cache_bytes.value_or(0), memory.expert_cache_bytes,
        fmt::join(cards, " "));
    const auto known = verdicts_.find(model_name(config));
    if (known != verdicts_.end() && known->second.first == settings) return known->second.second;
    const std::optional<std::filesystem::path> path = find_model(config);
    if (file == nullptr && !(path && std::filesystem::exists(*path))) return std::nullopt;
    std::optional<gguf::File> own;
    if (file == nullptr) file = &own.emplace(gguf::File::open(*path, config.overrides));
    const ChosenDraft draft(find_draft(config));
    std::optional<UserMessage> verdict =
        trial_.judge(model_name(config), choice, {*file, memory, draft.options(config)});
    verdicts_[model_name(config)] = {settings, verdict};
    return verdict;
  }

 private:
  std::mutex mutex_;
  CardTrial trial_{free_bytes_or_none, start_checked};
  std::map<std::string, std::pair<std::string, std::optional<UserMessage>>> verdicts_;
};

}  // namespace

DeviceChoice chosen_devices(const Config& config, const gguf::File* file) {
  static Verdicts verdicts;
  DeviceRequest request = config.device;
  request.has_gpu_layers = config.memory.gpu_layers != 0;
  DeviceChoice choice = choose_device(request);
  if (!choice.is_on_trial) return choice;
  std::optional<UserMessage> objection = verdicts.objection(choice, config, file);
  return objection ? DeviceChoice{.warning = std::move(objection)} : choice;
}

Device chosen_device(const Config& config, const gguf::File* file) {
  return chosen_devices(config, file).device;
}

std::vector<Device> allotted_devices(const Config& config, const DeviceBytes& allotment) {
  const DeviceChoice choice = chosen_devices(config);
  std::vector<Device> devices = choice.all();
  if (!choice.may_choose) return devices;
  std::erase_if(devices, [&](const Device& card) { return allotment.on(card.memory_name()) <= 0; });
  if (devices.empty()) devices.push_back(choice.device);
  return devices;
}

void log_ignored_settings(const Config& config) {
  const DeviceChoice choice = chosen_devices(config);
  if (choice.device.is_gpu()) {
    if (choice.device.info.shares_ram && config.choices.contains("cache.host_memory")) {
      spdlog::info("--cache-ram is ignored on an integrated GPU, where the whole cache is in RAM");
    }
    return;
  }
  if (choice.warning) spdlog::warn(with_flags(*choice.warning));
  for (const auto& [key, note] : kIgnoredOnCpu) {
    if (config.choices.contains(key)) spdlog::info(note);
  }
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

int64_t free_bytes_of(const Device& device) {
  if (!device.is_gpu()) return available_memory_bytes();
  return start_device(device, {}).backend->free_bytes().value_or(available_memory_bytes());
}

int64_t free_bytes_or_none(const Device& device) try {
  return free_bytes_of(device);
} catch (const Error& error) {
  spdlog::warn("{} is passed over: {}", device.label(), error.what());
  return 0;
}

}  // namespace ternd
