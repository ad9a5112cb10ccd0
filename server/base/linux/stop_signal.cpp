#include "server/base/stop_signal.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "engine/base/error.h"

namespace ternd {
namespace {

std::atomic<int> signal_event = -1;  // an eventfd, since a handler may run on any thread
std::atomic<bool> keeps_stop = false;
std::atomic<bool> stop_asked = false;
std::atomic<bool> hung_up = false;
std::atomic<int> exit_status = EXIT_SUCCESS;

void on_signal(int number) {
  if (number == SIGHUP) {
    hung_up = true;
  } else if (keeps_stop.exchange(false)) {
    stop_asked = true;
  } else {
    _exit(exit_status);
  }
  const int interrupted_errno = errno;
  eventfd_write(signal_event, 1);
  errno = interrupted_errno;
}

void handle_signal(int number) {
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

}  // namespace

void install_signal_handlers() {
  signal_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (signal_event < 0) fail("the limit on open files is too low to start");
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) handle_signal(number);
  std::signal(SIGPIPE, SIG_IGN);  // a reader of the log that goes away must not end the service
  std::signal(SIGXFSZ, SIG_IGN);  // nor must a ledger that reaches a limit on file sizes
}

void keep_next_stop_signal() { keeps_stop = true; }

Signal wait_for_signal(std::chrono::milliseconds patience) {
  pollfd event{.fd = signal_event, .events = POLLIN};
  eventfd_t count = 0;
  if (poll(&event, 1, static_cast<int>(patience.count())) > 0) eventfd_read(event.fd, &count);
  if (stop_asked) return Signal::kStop;
  return hung_up.exchange(false) ? Signal::kReload : Signal::kNone;
}

void exit_within(std::chrono::seconds time, int status) {
  exit_status = status;
  keeps_stop = false;
  handle_signal(SIGALRM);
  alarm(static_cast<unsigned>(time.count()));
}

}  // namespace ternd
