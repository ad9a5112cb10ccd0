#pragma once

#include "server/config/config.h"

namespace ternd {

// Sends the log to standard error, which leaves standard output to a command's result.
void start_logging(LogLevel level);

}  // namespace ternd
