#pragma once

#include "server/cli/command.h"

namespace ternd {

Command serve_command();

}  // namespace ternd
