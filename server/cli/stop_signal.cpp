#include "server/cli/stop_signal.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace ternd {
namespace {

sem_t stop_requested;  // one of the few things that a handler may touch
std::atomic<bool> someone_waits = false;

void on_stop_signal(int) {
  if (!someone_waits.exchange(false)) _exit(EXIT_SUCCESS);
  sem_post(&stop_requested);
}

}  // namespace

void exit_on_stop_signal() {
  struct sigaction action {};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

void wait_for_stop_signal() {
  sem_init(&stop_requested, 0, 0);
  someone_waits = true;
  exit_on_stop_signal();
  while (sem_wait(&stop_requested) != 0) continue;
}

}  // namespace ternd
