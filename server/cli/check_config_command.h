#pragma once

#include "server/cli/command.h"

namespace ternd {

Command check_config_command();

}  // namespace ternd
