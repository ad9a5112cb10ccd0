#pragma once

#include <string>
#include <vector>

#include "server/config/settings.h"

namespace ternd {

// Reads llama-server's variables as the flags that they stand for, and adds a note for each that
// has no effect. Throws an Error for one whose flag is refused.
std::vector<Assignment> read_llama_variables(std::vector<std::string>& notes);

// Most variables count as unset if they are empty. For these settings, that would leave the server
// with no key.
bool guards_access(const Setting& setting);

}  // namespace ternd
