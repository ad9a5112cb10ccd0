#include "engine/base/file_time.h"

#include <cerrno>

namespace ternd {

std::optional<std::filesystem::file_time_type> write_time_of(const std::filesystem::path& path) {
  std::error_code error;
  const auto time = std::filesystem::last_write_time(path, error);
  return error ? std::nullopt : std::optional(time);
}

bool set_write_time(const std::filesystem::path& path, std::filesystem::file_time_type time) {
  std::error_code error;
  std::filesystem::last_write_time(path, time, error);
  errno = error.value();
  return !error;
}

}  // namespace ternd
