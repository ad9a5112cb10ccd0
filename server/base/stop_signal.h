#pragma once

#include <chrono>

namespace ternd {

enum class Signal { kNone, kReload, kStop };

// From now on SIGINT and SIGTERM end the process at once with status 0. That suits start-up: a
// download can be resumed, and nothing else needs undoing. A SIGHUP is kept for `wait_for_signal`.
void install_signal_handlers();

// The next SIGINT or SIGTERM is kept for `wait_for_signal` too. One after that ends the process at
// once.
void keep_next_stop_signal();

// Gives kNone if no signal has come after `patience`. It may also do so sooner.
Signal wait_for_signal(std::chrono::milliseconds patience);

// Ends the process with `status` after `time`, or at any stop signal, unless it has ended by then.
void exit_within(std::chrono::seconds time, int status);

}  // namespace ternd
