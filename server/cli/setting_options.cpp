#include "server/cli/setting_options.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "kernels/drivers/drivers.h"
#include "server/base/logging.h"
#include "server/config/other_flags.h"

namespace ternd {
namespace {

struct Flags {
  std::filesystem::path config_file;
  std::vector<Assignment> assignments;
  std::set<std::string> notes;  // about flags that are no settings
  bool were_read = false;
};

std::string heading(Section section) {
  switch (section) {
    case Section::kModel:
    case Section::kDownload:
    case Section::kChat: return "Model";
    case Section::kServer:
    case Section::kState: return "Server";
    case Section::kEngine: return "Engine";
    case Section::kSampling:
    case Section::kReply: return "Sampling";
    case Section::kLog: break;
  }
  return "Options";
}

Option option_for(const Setting& setting, const std::shared_ptr<Flags>& flags) {
  return {.names = std::string(setting.flags),
          .value_name = std::string(setting.value_name),
          .help = std::string(setting.help),
          .set =
              [&setting, flags](const std::string& value) {
                add_use(flags->assignments, setting, value, setting.long_flag());
              },
          .group = heading(setting.section)};
}

std::optional<Option> other_option_for(const std::string& name,
                                       const std::shared_ptr<Flags>& flags) {
  const std::optional<OtherFlag> other = find_other_flag(name);
  if (!other) return std::nullopt;
  return Option{.names = name,
                .value_name = std::string(other->value_name),
                .set = [other, name, flags](const std::string& value) {
                  flags->notes.insert(other->use(value, name));
                }};
}

void log_compiled_kernel(const std::string& kernel, double seconds) {
  static std::atomic<int> count = 0;
  const int number = ++count;
  if (number == 1) spdlog::info("compiling kernels for the GPU; later starts will reuse them");
  spdlog::info("compiled kernel {}, {}, in {:.1f} s", number, kernel, seconds);
}

}  // namespace

std::function<Config()> add_setting_options(Command& command,
                                            std::initializer_list<Section> sections,
                                            ServiceData wanted) {
  const auto flags = std::make_shared<Flags>();
  const auto set_file = [flags](const std::string& path) {
    if (path.empty()) fail("the value is empty");
    flags->config_file = path;
  };
  command.options.push_back({"--config", "FILE", "A YAML file of settings", set_file});
  for (const Setting& setting : settings()) {
    if (setting.flags.empty() || std::ranges::count(sections, setting.section) == 0) continue;
    command.options.push_back(option_for(setting, flags));
  }
  const bool serves = std::ranges::count(sections, Section::kServer) > 0;
  if (serves) {
    command.find_option = [flags](const std::string& name) {
      return other_option_for(name, flags);
    };
  }
  return [flags, serves, wanted] {
    Config config = merge_config_or_services(flags->assignments, flags->config_file,
                                             serves ? Purpose::kServing : Purpose::kOther, wanted);
    config.notes.insert(config.notes.end(), flags->notes.begin(), flags->notes.end());
    if (std::exchange(flags->were_read, true)) return config;
    start_logging(config.log_level, config.log_format);
    for (const Driver& driver : drivers()) {
      if (driver.watch_compiling != nullptr) driver.watch_compiling(log_compiled_kernel);
    }
    for (const std::string& note : config.notes) spdlog::info(note);
    return config;
  };
}

std::function<Config()> add_all_setting_options(Command& command, ServiceData wanted) {
  using enum Section;
  return add_setting_options(
      command, {kModel, kDownload, kChat, kServer, kState, kEngine, kSampling, kReply, kLog},
      wanted);
}

}  // namespace ternd
