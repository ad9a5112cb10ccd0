#pragma once

#include <chrono>

namespace ternd {

// For a library's socket. Returns once it can be read, or written if that is asked, or has failed,
// or the time is up; and sometimes sooner.
void wait_for_socket(int socket, bool also_to_write, std::chrono::milliseconds patience);

}  // namespace ternd
