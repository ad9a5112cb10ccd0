#pragma once

#include "server/cli/command.h"

namespace ternd {

Command run_command();

}  // namespace ternd
