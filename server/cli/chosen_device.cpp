#include "server/cli/chosen_device.h"

#include <spdlog/spdlog.h>

#include <map>
#include <mutex>
#include <utility>

#include "engine/load/card_trial.h"
#include "server/cli/chosen_draft.h"
#include "server/cli/model_source.h"
#include "server/config/flag_names.h"

namespace ternd {
namespace {

constexpr std::pair<const char*, const char*> kIgnoredOnCpu[] = {
    {"engine.gpu_layers", "-ngl is ignored on the CPU"},
    {"engine.cpu_expert_layers", "--n-cpu-moe is ignored on the CPU"},
    {"cache.host_memory", "--cache-ram is ignored on the CPU, where the whole cache is in RAM"},
};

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

// The verdicts on the card that `auto` has on trial. A model keeps its verdict while the settings
// that decide it stay the same, since by then it may hold the card's memory itself.
class Verdicts {
 public:
  // Without `file` it reads the model's own, and there is no verdict until that has been fetched.
  std::optional<UserMessage> objection(const Device& card, const Config& config,
                                       const gguf::File* file) {
    const std::lock_guard lock(mutex_);
    const MemoryOptions& memory = config.memory;
    const std::string settings = fmt::format(
        "{} {} {} {} {} {} {}", config.model, config.draft_model, memory.context.value_or(0),
        cache_type_name(memory.key_type), cache_type_name(memory.value_type),
        memory.cache_tokens.value_or(0), memory.cache_bytes.value_or(0));
    const auto known = verdicts_.find(model_name(config));
    if (known != verdicts_.end() && known->second.first == settings) return known->second.second;
    try {
      if (!trial_)
        trial_.emplace(card, start_device(card, {}).backend->free_bytes().value(),
                       [card] { start_checked(card); });
    } catch (const Error& error) {
      return "the CPU is in use: " + message_of(error);
    }
    const std::optional<std::filesystem::path> path = find_model(config);
    if (file == nullptr && !(path && std::filesystem::exists(*path))) return std::nullopt;
    std::optional<gguf::File> own;
    if (file == nullptr) file = &own.emplace(gguf::File::open(*path, config.overrides));
    const ChosenDraft draft(find_draft(config));
    std::optional<UserMessage> verdict =
        trial_->judge(model_name(config), *file, memory, draft.options(config));
    verdicts_[model_name(config)] = {settings, verdict};
    return verdict;
  }

 private:
  std::mutex mutex_;
  std::optional<CardTrial> trial_;
  std::map<std::string, std::pair<std::string, std::optional<UserMessage>>> verdicts_;
};

DeviceChoice choose_for(const Config& config, const gguf::File* file = nullptr) {
  static Verdicts verdicts;
  DeviceChoice choice =
      choose_device({config.device.driver, config.device.index, config.memory.gpu_layers != 0});
  if (!choice.is_on_trial) return choice;
  std::optional<UserMessage> objection = verdicts.objection(choice.device, config, file);
  return objection ? DeviceChoice{.warning = std::move(objection)} : choice;
}

}  // namespace

Device chosen_device(const Config& config, const gguf::File* file) {
  return choose_for(config, file).device;
}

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
    if (choice.device.info.shares_ram && config.choices.contains("cache.host_memory")) {
      spdlog::info("--cache-ram is ignored on an integrated GPU, where the whole cache is in RAM");
    }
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
