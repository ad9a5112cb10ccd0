#pragma once

#include <cstdio>

namespace ternd {

enum class LogTarget { kTerminal, kFile, kJournal, kPipe };

// Standard error, unless this is Windows' service and cannot have one.
std::FILE* log_stream();

// Where that stream leads.
LogTarget log_target();

}  // namespace ternd
