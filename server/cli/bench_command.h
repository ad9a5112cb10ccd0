#pragma once

#include "server/cli/command.h"

namespace ternd {

Command bench_command();

}  // namespace ternd
