#pragma once

// A way to ask the service for a reload that, unlike SIGHUP, has an answer. On Linux it is a socket
// in $RUNTIME_DIRECTORY, and on Windows a named pipe. Only the server's user and the system's
// administrators may open it.

#include <memory>
#include <string>
#include <string_view>

namespace ternd {

// The server's end. No method blocks.
class ReloadChannel {
 public:
  // On Linux it listens only in a service. A failure is a warning in the log.
  ReloadChannel();
  ~ReloadChannel();

  // Gives true if anybody has asked since the last call.
  bool take_requests();

  // Answers all who have been taken. An empty `fault` means that the new settings hold.
  void answer(std::string_view fault);

 private:
  struct Ends;
  std::unique_ptr<Ends> ends_;  // null unless it listens
};

// Asks, and waits for the server's `fault`. Throws an Error if no answer can be had.
std::string request_reload();

}  // namespace ternd
