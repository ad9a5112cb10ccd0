#pragma once

#include <string>

namespace ternd {

struct Config;

// `text` is one of our types or llama-server's, or several joined by commas.
void set_speculation_type(Config& config, const std::string& text);

// Throws an Error for settings that contradict each other, and drops a draft file that is not used.
void settle_speculation(Config& config);

}  // namespace ternd
