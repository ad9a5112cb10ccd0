#pragma once

#include <string>
#include <vector>

#include "engine/commands/selftest/selftest.h"

namespace ternd {

// Has the llama-server at `url` tokenize a few built-in texts, and predict at a few places in each.
// Throws an Error that names the route if it cannot be reached, or does not answer as one would.
std::vector<selftest::PeerAnswer> ask_llama_server(std::string url);

}  // namespace ternd
