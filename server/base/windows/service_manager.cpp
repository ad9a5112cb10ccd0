#include "server/base/service_manager.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "engine/base/windows/win32.h"
#include "server/base/process.h"
#include "server/base/service_folders.h"
#include "server/base/system_service.h"
#include "server/base/windows/service_host.h"

namespace ternd {
namespace {

// Parts of the start report no progress, as when a driver compiles kernels for a new card.
constexpr double kSecondsAfterProgress = 300;
constexpr auto kProgressInterval = std::chrono::seconds(1);

const std::function<int()>* service_work = nullptr;
SERVICE_STATUS_HANDLE status_handle = nullptr;

void report_state(DWORD state, double seconds_needed = 0, int status = EXIT_SUCCESS) {
  static std::mutex mutex;
  static DWORD reports = 0;
  static bool has_stopped = false;
  const std::lock_guard lock(mutex);
  if (status_handle == nullptr || has_stopped) return;
  has_stopped = state == SERVICE_STOPPED;
  SERVICE_STATUS report{.dwServiceType = SERVICE_WIN32_OWN_PROCESS, .dwCurrentState = state};
  // A first start may download for an hour, and must be stoppable.
  if (state == SERVICE_START_PENDING || state == SERVICE_RUNNING) {
    report.dwControlsAccepted =
        SERVICE_ACCEPT_STOP | SERVICE_ACCEPT_SHUTDOWN | SERVICE_ACCEPT_PARAMCHANGE;
  }
  if (status != EXIT_SUCCESS) report.dwWin32ExitCode = ERROR_SERVICE_SPECIFIC_ERROR;
  report.dwServiceSpecificExitCode = status;
  report.dwCheckPoint = seconds_needed > 0 ? ++reports : 0;
  report.dwWaitHint = static_cast<DWORD>(std::min(seconds_needed * 1000, double{MAXLONG}));
  SetServiceStatus(status_handle, &report);
}

DWORD WINAPI on_service_control(DWORD control, DWORD /*type*/, void* /*data*/, void* /*context*/) {
  switch (control) {
    case SERVICE_CONTROL_STOP:
    case SERVICE_CONTROL_SHUTDOWN: win32::signal_stop(); return NO_ERROR;
    case SERVICE_CONTROL_PARAMCHANGE: win32::signal_reload(); return NO_ERROR;
    case SERVICE_CONTROL_INTERROGATE: return NO_ERROR;
    default: return ERROR_CALL_NOT_IMPLEMENTED;
  }
}

void WINAPI service_main(DWORD /*count*/, wchar_t** /*arguments*/) {
  status_handle = RegisterServiceCtrlHandlerExW(win32::kServiceName, on_service_control, nullptr);
  report_state(SERVICE_START_PENDING, kSecondsAfterProgress);
  try {
    win32::start_service_log();
    const ServiceFolders folders = service_folders();
    _wputenv_s(L"STATE_DIRECTORY", folders.state.c_str());
    _wputenv_s(L"CACHE_DIRECTORY", folders.cache.c_str());
    win32::report_stopped((*service_work)());
  } catch (const std::exception&) {
    win32::report_stopped(EXIT_FAILURE);  // there is no log to give the cause in
  }
}

}  // namespace

void run_as_service(const std::function<int()>& work) {
  service_work = &work;
  const SERVICE_TABLE_ENTRYW table[] = {{const_cast<wchar_t*>(win32::kServiceName), service_main},
                                        {}};
  if (!StartServiceCtrlDispatcherW(table)) {
    fail("only Windows runs this; use `ternd service start` or `ternd serve`");
  }
}

bool runs_as_service() { return status_handle != nullptr; }

void win32::report_stopped(int status) { report_state(SERVICE_STOPPED, 0, status); }

ServiceManager::ServiceManager() = default;

void ServiceManager::report_progress(std::string_view /*task*/, double /*fraction*/) {
  if (Clock::now() - progress_at_ < kProgressInterval) return;
  progress_at_ = Clock::now();
  report_state(SERVICE_START_PENDING, kSecondsAfterProgress);
}

void ServiceManager::report_ready(std::string_view /*status*/) { report_state(SERVICE_RUNNING); }

void ServiceManager::report_stopping(std::string_view /*status*/, double seconds_needed) {
  report_state(SERVICE_STOP_PENDING, seconds_needed);
}

// Windows keeps no line of status, knows nothing of reloads, and has no watchdog.
void ServiceManager::report_status(std::string_view /*status*/) {}
void ServiceManager::report_reloading() {}
void ServiceManager::report_waiting() {}
void ServiceManager::feed_watchdog(double /*silent_seconds*/) {}

}  // namespace ternd
