#pragma once

#include <string>

#include "server/config/config.h"
#include "server/config/settings.h"

// What llama-server's command lines and variables bring along, and has no meaning here. Each leaves
// a note for the log, or throws an Error that names the equivalent.
namespace ternd {

void ignore_reasoning_format(Config& config, const std::string& text);
void ignore_projector(Config& config, const std::string& text);
void ignore_checkpoints(Config& config, const std::string& text);
void ignore_memory_lock(Config& config, const std::string& text);
void ignore_no_mmap(Config& config, const std::string& text);

// llama-server's variable for a setting that keeps strangers out, which is honoured. Empty for the
// other settings, whose variables get a note.
std::string llama_variable(const Setting& setting);
void note_llama_variables(Config& config);

}  // namespace ternd
