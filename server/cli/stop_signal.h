#pragma once

namespace ternd {

// From now on SIGINT and SIGTERM end the process at once with status 0. That suits start-up: a
// download can be resumed, and nothing else needs undoing.
void exit_on_stop_signal();

// Returns at the next SIGINT or SIGTERM. One after that ends the process at once.
void wait_for_stop_signal();

}  // namespace ternd
