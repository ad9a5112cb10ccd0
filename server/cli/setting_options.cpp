#include "server/cli/setting_options.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/base/error.h"
#include "server/base/logging.h"
#include "server/config/merge.h"
#include "server/hub/hub_name.h"

namespace ternd {
namespace {

struct Flags {
  std::filesystem::path config_file;
  std::vector<Assignment> assignments;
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
    case Section::kSampling: return "Sampling";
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
                flags->assignments.push_back({&setting, value, setting.long_flag()});
              },
          .group = heading(setting.section)};
}

// -hf NAME is another way to write -m hf:NAME.
Option hub_option_for(const Setting& model, const std::shared_ptr<Flags>& flags) {
  const auto set = [&model, flags](const std::string& name) {
    const auto is_model_flag = [&](const Assignment& other) {
      return other.origin == model.long_flag();
    };
    if (std::ranges::any_of(flags->assignments, is_model_flag)) fail("give -m or -hf, not both");
    flags->assignments.push_back({&model, to_string(parse_hub_name(name)), "--hf-repo"});
  };
  return {.names = "-hf,--hf-repo",
          .value_name = "NAME",
          .help = "A model on huggingface.co, as OWNER/REPO[:QUANT]",
          .set = set,
          .group = heading(model.section)};
}

}  // namespace

std::function<Config()> add_setting_options(Command& command,
                                            std::initializer_list<Section> sections) {
  const auto flags = std::make_shared<Flags>();
  const auto set_file = [flags](const std::string& path) {
    if (path.empty()) fail("the value is empty");
    flags->config_file = path;
  };
  command.options.push_back({"--config", "FILE", "A YAML file of settings", set_file});
  for (const Setting& setting : settings()) {
    if (setting.flags.empty() || std::ranges::count(sections, setting.section) == 0) continue;
    command.options.push_back(option_for(setting, flags));
    if (setting.key == "model.path") command.options.push_back(hub_option_for(setting, flags));
  }
  return [flags] {
    Config config = merge_config(flags->assignments, flags->config_file);
    if (std::exchange(flags->were_read, true)) return config;
    start_logging(config.log_level, config.log_format);
    for (const std::string& note : config.notes) spdlog::info(note);
    return config;
  };
}

std::function<Config()> add_all_setting_options(Command& command) {
  using enum Section;
  return add_setting_options(command,
                             {kModel, kDownload, kChat, kServer, kState, kEngine, kSampling, kLog});
}

}  // namespace ternd
