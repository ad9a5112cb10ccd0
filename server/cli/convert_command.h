#pragma once

#include "server/cli/command.h"

namespace ternd {

Command convert_command();

}  // namespace ternd
