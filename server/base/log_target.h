#pragma once

namespace ternd {

enum class LogTarget { kTerminal, kFile, kJournal, kPipe };

// Where standard error leads.
LogTarget log_target();

}  // namespace ternd
