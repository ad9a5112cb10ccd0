#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <thread>

#include "engine/base/windows/win32.h"
#include "server/base/log_target.h"
#include "server/base/service_folders.h"
#include "server/base/windows/service_host.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestLogBytes = 16 << 20;
constexpr int kOldLogs = 4;
constexpr auto kLogCheckInterval = std::chrono::seconds(1);

std::FILE* stream_of_log = stderr;

// The stream itself leads to the file, so the file has the last words before a crash.
bool send_errors_to(const fs::path& path) {
  const Descriptor file = win32::open_file(path, FILE_APPEND_DATA, OPEN_ALWAYS);
  HANDLE copy = nullptr;  // for the C library to own
  if (!file.is_open() ||
      !win32::check(DuplicateHandle(GetCurrentProcess(), win32::handle_of(file),
                                    GetCurrentProcess(), &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))) {
    return false;
  }
  const int number = _open_osfhandle(reinterpret_cast<intptr_t>(copy), _O_WRONLY | _O_BINARY);
  const bool is_sent = _dup2(number, _fileno(stream_of_log)) == 0;
  _close(number);
  return is_sent;
}

// A viewer may forbid the first rename, and then no old log must be dropped.
void rotate_log(const fs::path& path) {
  const auto numbered = [&](int number) { return fs::path(path) += fmt::format(".{}", number); };
  if (!MoveFileExW(path.c_str(), numbered(0).c_str(), MOVEFILE_REPLACE_EXISTING)) return;
  send_errors_to(path);
  for (int number = kOldLogs; number > 0; --number) {
    MoveFileExW(numbered(number - 1).c_str(), numbered(number).c_str(), MOVEFILE_REPLACE_EXISTING);
  }
}

}  // namespace

std::FILE* log_stream() { return stream_of_log; }

fs::path win32::service_log_path() {
  return service_folders().settings_file.parent_path() / "logs" / "ternd.log";
}

void win32::start_service_log() {
  const fs::path path = service_log_path();
  // A service's standard error has no descriptor until it is opened, which Wine cannot do.
  std::FILE* stream = std::freopen("NUL", "wb", stderr);
  if (stream == nullptr) stream = std::fopen("NUL", "wb");
  if (stream == nullptr) fail_system_call("open", "NUL");
  std::setvbuf(stream, nullptr, _IONBF, 0);
  stream_of_log = stream;
  if (!send_errors_to(path)) fail_system_call("write", path);
  std::thread([path] {
    while (true) {
      std::this_thread::sleep_for(kLogCheckInterval);
      // A folder's entry is not kept up to date while the file is open.
      const Descriptor file = open_for_facts(path);
      if (LARGE_INTEGER size{}; !file.is_open()) {
        send_errors_to(path);  // somebody has removed it
      } else if (GetFileSizeEx(handle_of(file), &size) && size.QuadPart >= kLargestLogBytes) {
        rotate_log(path);
      }
    }
  }).detach();
}

}  // namespace ternd
