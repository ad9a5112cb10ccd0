#include "server/base/windows/console.h"

#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "server/base/log_target.h"
#include "server/base/process.h"

namespace ternd {
namespace {

constexpr char kControlD = 4;
constexpr char kControlZ = 26;

UINT earlier_code_page = 0;

HANDLE handle_of_stream(std::FILE* stream) {
  const int number = _fileno(stream);  // a service has no streams
  return number < 0 ? INVALID_HANDLE_VALUE : reinterpret_cast<HANDLE>(_get_osfhandle(number));
}

// Windows 10's console gives a zero byte for each character beyond ASCII, unless it is read in
// UTF-16.
class ConsoleInput final : public std::streambuf {
 protected:
  int_type underflow() override {
    do {
      line_ = win32::to_utf8(read_line());
      if (line_.empty() || line_[0] == kControlD || line_[0] == kControlZ)
        return traits_type::eof();
      std::erase_if(line_, [](char c) { return c == '\r' || c == kControlD; });
    } while (line_.empty());
    setg(line_.data(), line_.data(), line_.data() + line_.size());
    return traits_type::to_int_type(line_[0]);
  }

 private:
  static std::wstring read_line() {
    CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control,
                                        .dwCtrlWakeupMask = 1 << kControlD};
    std::wstring line;
    std::array<wchar_t, 4096> units{};
    for (DWORD count = 0; line.empty() || IS_HIGH_SURROGATE(line.back());) {
      if (!ReadConsoleW(handle_of_stream(stdin), units.data(), units.size(), &count, &control) ||
          count == 0) {
        break;
      }
      line.append(units.data(), count);
    }
    return line;
  }

  std::string line_;
};

// The first handler to be added is the last to be asked, so the process is about to end.
BOOL WINAPI restore_console_and_end(DWORD /*event*/) {
  win32::restore_console();
  return FALSE;
}

}  // namespace

void win32::set_up_console() {
  for (std::FILE* stream : {stdin, stdout, stderr}) {
    if (_fileno(stream) >= 0) _setmode(_fileno(stream), _O_BINARY);
    DWORD mode = 0;
    if (stream == stdin || !GetConsoleMode(handle_of_stream(stream), &mode)) continue;
    SetConsoleMode(handle_of_stream(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    if (earlier_code_page == 0) earlier_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
  }
  std::atexit(restore_console);
  SetConsoleCtrlHandler(restore_console_and_end, TRUE);
  static ConsoleInput input;
  if (is_terminal(stdin)) std::cin.rdbuf(&input);
}

void win32::restore_console() {
  if (earlier_code_page != 0) SetConsoleOutputCP(earlier_code_page);
}

std::string win32::to_utf8(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                   bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr));
  return bytes;
}

// _isatty would take NUL for a terminal. The "legacy console" has no escape sequences.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of_stream(stream), &mode) &&
         (stream == stdin || (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0);
}

size_t terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!GetConsoleScreenBufferInfo(handle_of_stream(stderr), &screen)) return 80;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

LogTarget log_target() {
  if (is_terminal(log_stream())) return LogTarget::kTerminal;
  const bool is_file = GetFileType(handle_of_stream(log_stream())) == FILE_TYPE_DISK;
  return is_file ? LogTarget::kFile : LogTarget::kPipe;
}

}  // namespace ternd
