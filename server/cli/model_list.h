#pragma once

#include <functional>
#include <vector>

#include "server/cli/command.h"
#include "server/config/config.h"

namespace ternd {

// The origin of `model.path` for a file of the folder.
inline constexpr const char* kFolderOrigin = "--models-dir";

inline bool is_from_folder(const Config& model) {
  const auto path = model.choices.find("model.path");
  return path != model.choices.end() && path->second.origin == kFolderOrigin;
}

// Whether the settings have `models` or a folder of them, and not just the one model of -m.
bool has_several_models(const Config& config);

// The settings of each model that a server offers: those of `models` or -m, and then one for each
// GGUF in the folder. Throws an Error if the folder cannot be read.
std::vector<Config> list_models(const Config& config);

// For a command that works on one model. It gives the command --use, and returns a function that
// takes that model's settings, or else the default one's, from among several. The function throws
// an Error that lists them if there is neither.
std::function<Config(const Config&)> add_use_option(Command& command);

}  // namespace ternd
