#include "server/cli/logging.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

namespace ternd {

void start_logging(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  const auto logger = std::make_shared<spdlog::logger>(
      "ternd", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  // On a terminal, a line first erases any progress bar.
  logger->set_pattern(isatty(STDERR_FILENO) ? "\r\033[K%T %^%l%$: %v" : "%Y-%m-%d %T.%e %l: %v");
  logger->set_level(kLevels[static_cast<int>(level)]);
  spdlog::set_default_logger(logger);
}

}  // namespace ternd
