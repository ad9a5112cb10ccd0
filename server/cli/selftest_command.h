#pragma once

#include "server/cli/command.h"

namespace ternd {

Command selftest_command();

}  // namespace ternd
