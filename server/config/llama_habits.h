#pragma once

#include <string>

#include "server/config/config.h"
#include "server/config/settings.h"

namespace ternd {

// Gives llama-server's variable for a setting that keeps strangers out, since ignoring one of those
// would open the server. Gives an empty name for any other setting.
std::string llama_variable(const Setting& setting);

// Leaves a note for the log about each other LLAMA_ARG_ variable that is set.
void note_llama_variables(Config& config);

}  // namespace ternd
