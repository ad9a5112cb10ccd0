#pragma once

#include "server/cli/command.h"

namespace ternd {

Command tune_command();

}  // namespace ternd
