#pragma once

#include "server/cli/command.h"

namespace ternd {

Command usage_command();

}  // namespace ternd
