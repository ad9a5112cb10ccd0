#pragma once

#include <functional>

namespace ternd {

// From now on SIGINT and SIGTERM end the process at once with status 0. That suits start-up: a
// download can be resumed, and nothing else needs undoing. A SIGHUP is kept for the wait below.
void exit_on_stop_signal();

// Returns at the next SIGINT or SIGTERM. One after that ends the process at once. Until then it
// calls `on_hangup` after each SIGHUP.
void wait_for_stop_signal(const std::function<void()>& on_hangup);

}  // namespace ternd
