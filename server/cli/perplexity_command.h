#pragma once

#include "server/cli/command.h"

namespace ternd {

Command perplexity_command();

}  // namespace ternd
