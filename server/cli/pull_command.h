#pragma once

#include "server/cli/command.h"

namespace ternd {

Command pull_command();

}  // namespace ternd
