#include "engine/base/file_time.h"

#include <chrono>

#include "engine/base/windows/win32.h"

namespace ternd {
namespace {

// Windows counts these from the year 1601.
using Ticks = std::chrono::duration<int64_t, std::ratio<1, 10'000'000>>;
constexpr Ticks kTicksBefore1970 = std::chrono::seconds(11'644'473'600);

}  // namespace

std::optional<std::filesystem::file_time_type> write_time_of(const std::filesystem::path& path) {
  const Descriptor file = win32::open_for_facts(path);
  FILE_BASIC_INFO times{};
  if (!GetFileInformationByHandleEx(win32::handle_of(file), FileBasicInfo, &times, sizeof times)) {
    return std::nullopt;
  }
  const Ticks since_1970 = Ticks(times.LastWriteTime.QuadPart) - kTicksBefore1970;
  return std::chrono::file_clock::from_sys(std::chrono::sys_time<Ticks>(since_1970));
}

bool set_write_time(const std::filesystem::path& path, std::filesystem::file_time_type time) {
  const Descriptor file = win32::open_file(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING);
  const auto since_1970 = std::chrono::file_clock::to_sys(time).time_since_epoch();
  FILE_BASIC_INFO times{};  // a zero leaves its field as it is
  times.LastWriteTime.QuadPart = (std::chrono::floor<Ticks>(since_1970) + kTicksBefore1970).count();
  return file.is_open() && win32::check(SetFileInformationByHandle(
                               win32::handle_of(file), FileBasicInfo, &times, sizeof times));
}

}  // namespace ternd
