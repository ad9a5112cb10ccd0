#pragma once

// server/cli has a file NAME_command.cpp for each subcommand, the parser of the command line, and
// the start-up work that several commands share: fetching and loading a model, and the state
// folder.

#include "server/cli/command.h"

namespace ternd {

// A new subcommand is declared here, and listed in main.cpp.
Command serve_command();
Command reload_command();
Command service_command();
Command run_command();
Command pull_command();
Command convert_command();
Command inspect_command();
Command bench_command();
Command tune_command();
Command perplexity_command();
Command selftest_command();
Command check_config_command();
Command keygen_command();
Command usage_command();
Command cache_command();
Command devices_command();

}  // namespace ternd
