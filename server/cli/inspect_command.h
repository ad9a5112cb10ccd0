#pragma once

#include "server/cli/command.h"

namespace ternd {

Command inspect_command();

}  // namespace ternd
