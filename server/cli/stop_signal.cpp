#include "server/cli/stop_signal.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace ternd {
namespace {

sem_t signalled;  // one of the few things that a handler may touch
std::atomic<bool> someone_waits = false;
std::atomic<bool> hung_up = false;

void on_signal(int number) {
  if (number == SIGHUP) {
    hung_up = true;
  } else if (!someone_waits.exchange(false)) {
    _exit(EXIT_SUCCESS);
  }
  sem_post(&signalled);
}

}  // namespace

void exit_on_stop_signal() {
  sem_init(&signalled, 0, 0);
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaction(number, &action, nullptr);
}

void wait_for_stop_signal(const std::function<void()>& on_hangup) {
  someone_waits = true;
  while (someone_waits) {
    if (hung_up.exchange(false)) {
      on_hangup();
    } else {
      sem_wait(&signalled);
    }
  }
}

}  // namespace ternd
