#pragma once

#include "server/cli/command.h"

namespace ternd {

Command keygen_command();

}  // namespace ternd
