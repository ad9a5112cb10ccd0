#include "server/base/system_service.h"

#include <fstream>
#include <memory>

#include "engine/base/values.h"
#include "engine/base/windows/win32.h"
#include "server/base/files.h"
#include "server/base/service_folders.h"
#include "server/base/windows/service_files.h"
#include "server/base/windows/service_host.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

using ServiceHandle = std::unique_ptr<SC_HANDLE__, decltype(&CloseServiceHandle)>;

constexpr DWORD kStatePollMs = 100;
constexpr DWORD kLongestExitMs = 30'000;

[[noreturn]] void fail_service_call(std::string_view action) {
  const DWORD error = GetLastError();
  win32::check(FALSE);
  if (error == ERROR_ACCESS_DENIED) {
    fail("only an administrator may {} the service; open the terminal with 'Run as administrator'",
         action);
  }
  if (error == ERROR_SERVICE_DOES_NOT_EXIST) {
    fail("the service is not installed; run `ternd service install`");
  }
  fail("cannot {} the service: {}", action, win32::describe_errno());
}

ServiceHandle open_manager(DWORD access, std::string_view action) {
  ServiceHandle manager(OpenSCManagerW(nullptr, nullptr, access), CloseServiceHandle);
  if (!manager) fail_service_call(action);
  return manager;
}

ServiceHandle open_service(DWORD access, std::string_view action) {
  const ServiceHandle manager = open_manager(SC_MANAGER_CONNECT, action);
  ServiceHandle service(
      OpenServiceW(manager.get(), win32::kServiceName, access | SERVICE_QUERY_STATUS),
      CloseServiceHandle);
  if (!service) fail_service_call(action);
  return service;
}

SERVICE_STATUS_PROCESS status_of(const ServiceHandle& service) {
  SERVICE_STATUS_PROCESS status{};
  DWORD size = 0;
  if (!QueryServiceStatusEx(service.get(), SC_STATUS_PROCESS_INFO, reinterpret_cast<BYTE*>(&status),
                            sizeof status, &size)) {
    fail_service_call("query");
  }
  return status;
}

// Gives whether it was running.
bool stop_and_wait(const ServiceHandle& service) {
  const SERVICE_STATUS_PROCESS first = status_of(service);
  if (first.dwCurrentState == SERVICE_STOPPED) return false;
  const Descriptor process = win32::own(OpenProcess(SYNCHRONIZE, FALSE, first.dwProcessId));
  for (bool was_asked = false; status_of(service).dwCurrentState != SERVICE_STOPPED;) {
    SERVICE_STATUS ignored{};
    was_asked = was_asked || ControlService(service.get(), SERVICE_CONTROL_STOP, &ignored);
    Sleep(kStatePollMs);
  }
  // Its files and its port are free only once it has gone.
  if (process.is_open()) WaitForSingleObject(win32::handle_of(process), kLongestExitMs);
  return true;
}

std::string last_line_after(const fs::path& path, int64_t offset) {
  std::ifstream file(path, std::ios::binary);
  file.seekg(size_or_zero(path) < offset ? 0 : offset);  // it may have been rotated
  std::string last = "it gave no cause";
  for (std::string line; std::getline(file, line);) last = line;
  return last;
}

void start_and_wait(const ServiceHandle& service) {
  const fs::path log = win32::service_log_path();
  const int64_t log_bytes = size_or_zero(log);
  if (!StartServiceW(service.get(), 0, nullptr) &&
      GetLastError() != ERROR_SERVICE_ALREADY_RUNNING && size_or_zero(log) == log_bytes) {
    fail_service_call("start");
  }
  while (status_of(service).dwCurrentState == SERVICE_START_PENDING) Sleep(kStatePollMs);
  if (status_of(service).dwCurrentState != SERVICE_RUNNING) {
    fail("the service did not start: {} (see {})", printable(last_line_after(log, log_bytes)),
         log.string());
  }
  fmt::print("The service is running. Its log is {}\n", log.string());
}

template <typename Setting>
void set_policy(const ServiceHandle& service, DWORD kind, Setting setting, std::string_view name) {
  if (win32::check(ChangeServiceConfig2W(service.get(), kind, &setting))) return;
  fmt::print(stderr, "warning: this system did not take the service's {}: {}\n", name,
             win32::describe_errno());
}

void set_policies(const ServiceHandle& service) {
  wchar_t description[] = L"Serves language models over HTTP.";
  set_policy(service, SERVICE_CONFIG_DESCRIPTION, SERVICE_DESCRIPTIONW{description}, "description");
  // The last is repeated, and a day without failure starts the list again.
  SC_ACTION restarts[] = {
      {SC_ACTION_RESTART, 2'000}, {SC_ACTION_RESTART, 10'000}, {SC_ACTION_RESTART, 60'000}};
  set_policy(
      service, SERVICE_CONFIG_FAILURE_ACTIONS,
      SERVICE_FAILURE_ACTIONSW{
          .dwResetPeriod = 24 * 3600, .cActions = std::size(restarts), .lpsaActions = restarts},
      "restart after a crash");
  set_policy(service, SERVICE_CONFIG_FAILURE_ACTIONS_FLAG, SERVICE_FAILURE_ACTIONS_FLAG{TRUE},
             "restart after an error");
  // Loading a model must not hold up the machine's start.
  set_policy(service, SERVICE_CONFIG_DELAYED_AUTO_START_INFO, SERVICE_DELAYED_AUTO_START_INFO{TRUE},
             "late start");
  // This one only lets it pass through folders. A service would otherwise get to act as its
  // clients.
  wchar_t privileges[] = L"SeChangeNotifyPrivilege\0";
  set_policy(service, SERVICE_CONFIG_REQUIRED_PRIVILEGES_INFO,
             SERVICE_REQUIRED_PRIVILEGES_INFOW{privileges}, "limit on privileges");
}

}  // namespace

void install_service() {
  const ServiceHandle manager = open_manager(SC_MANAGER_ALL_ACCESS, "install");
  win32::make_service_folders();
  ServiceHandle service(OpenServiceW(manager.get(), win32::kServiceName, SERVICE_ALL_ACCESS),
                        CloseServiceHandle);
  const bool was_running = service && stop_and_wait(service);
  win32::install_program();
  if (!service) {
    const std::wstring command = L'"' + win32::installed_program().native() + L"\" service run";
    // A virtual account has no password, and no rights but those that every user has.
    service.reset(CreateServiceW(manager.get(), win32::kServiceName, win32::kServiceName,
                                 SERVICE_ALL_ACCESS, SERVICE_WIN32_OWN_PROCESS, SERVICE_AUTO_START,
                                 SERVICE_ERROR_NORMAL, command.c_str(), nullptr, nullptr, nullptr,
                                 L"NT SERVICE\\ternd", nullptr));
    if (!service) fail_service_call("install");
    set_policies(service);
  }
  fmt::print("Installed {}\n", win32::installed_program().string());
  if (was_running) return start_and_wait(service);
  fmt::print("Name a model in {}, then run `ternd service start`.\n",
             service_folders().settings_file.string());
}

void uninstall_service() {
  const ServiceHandle service = open_service(SERVICE_STOP | DELETE, "uninstall");
  stop_and_wait(service);
  if (!DeleteService(service.get())) fail_service_call("uninstall");
  const fs::path folder = win32::installed_program().parent_path();
  std::error_code error;
  // A program cannot remove its own file.
  const bool is_in_use =
      is_file_at(identify_file(win32::module_path(nullptr)), win32::installed_program());
  if (!is_in_use) fs::remove_all(folder, error);
  if (is_in_use || error) fmt::print("{} is in use, so remove it by hand.\n", folder.string());
  fmt::print("The service is uninstalled. Its settings and data stay in {}\n",
             service_folders().settings_file.parent_path().string());
}

void start_service() { start_and_wait(open_service(SERVICE_START, "start")); }

void stop_service() { stop_and_wait(open_service(SERVICE_STOP, "stop")); }

std::string reload_service() {
  const ServiceHandle service = open_service(0, "reload");
  const auto fault = win32::request_reload_of(service_folders().state);
  if (!fault) fail("the service is not running; run `ternd service start`");
  return *fault;
}

}  // namespace ternd
