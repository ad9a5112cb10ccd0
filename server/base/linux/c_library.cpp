#include "server/base/c_library.h"

#include <string.h>

#include <ctime>

namespace ternd {

size_t find_in_linear_time(std::string_view text, std::string_view part) {
  const auto* found =
      static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  return found != nullptr ? found - text.data() : std::string_view::npos;
}

size_t format_local_time(std::span<char> buffer, std::string_view pattern, int64_t seconds) {
  const std::time_t time = seconds;
  std::tm local{};
  localtime_r(&time, &local);
  return std::strftime(buffer.data(), buffer.size(), std::string(pattern).c_str(), &local);
}

std::string from_legacy_encoding(std::string_view text) { return std::string(text); }

}  // namespace ternd
