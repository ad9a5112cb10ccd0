#include "server/base/stop_signal.h"

#include <windows.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "server/base/process.h"
#include "server/base/windows/console.h"
#include "server/base/windows/service_host.h"

namespace ternd {
namespace {

const HANDLE signal_event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
std::atomic<bool> keeps_stop = false;
std::atomic<bool> stop_asked = false;
std::atomic<bool> reload_asked = false;
std::atomic<int> exit_status = EXIT_SUCCESS;

// ExitProcess would run the libraries' clean-up, which may wait for a thread that it has ended.
void end_at_once() {
  win32::restore_console();
  win32::report_stopped(exit_status);
  TerminateProcess(GetCurrentProcess(), exit_status);
}

BOOL WINAPI on_console_event(DWORD event) {
  win32::signal_stop();
  // Once its window is closed, the process lives only until this returns, and five seconds at most.
  if (event == CTRL_CLOSE_EVENT) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

void win32::signal_stop() {
  if (!keeps_stop.exchange(false)) return end_at_once();
  stop_asked = true;
  SetEvent(signal_event);
}

void win32::signal_reload() {
  reload_asked = true;
  SetEvent(signal_event);
}

// A service is also told when any user logs off.
void install_signal_handlers() {
  if (!runs_as_service()) SetConsoleCtrlHandler(on_console_event, TRUE);
}

void keep_next_stop_signal() { keeps_stop = true; }

Signal wait_for_signal(std::chrono::milliseconds patience) {
  WaitForSingleObject(signal_event, static_cast<DWORD>(patience.count()));
  if (stop_asked) return Signal::kStop;
  return reload_asked.exchange(false) ? Signal::kReload : Signal::kNone;
}

void exit_within(std::chrono::seconds time, int status) {
  exit_status = status;
  keeps_stop = false;
  std::thread([time] {
    std::this_thread::sleep_for(time);
    end_at_once();
  }).detach();
}

}  // namespace ternd
