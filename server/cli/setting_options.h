#pragma once

#include <functional>
#include <initializer_list>

#include "server/cli/command.h"
#include "server/cli/service_settings.h"
#include "server/config/config.h"
#include "server/config/settings.h"

namespace ternd {

// Gives `command` --config and the flags of `sections`. The command calls the result when it runs:
// that merges the flags with the variables and the file, and the first time starts the log.
std::function<Config()> add_setting_options(Command& command,
                                            std::initializer_list<Section> sections,
                                            ServiceData wanted = ServiceData::kNone);

// Adds the flags of every section, as `serve` takes them.
std::function<Config()> add_all_setting_options(Command& command,
                                                ServiceData wanted = ServiceData::kNone);

}  // namespace ternd
