#include "server/base/log_target.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/base/values.h"

namespace ternd {

std::FILE* log_stream() { return stderr; }

LogTarget log_target() {
  if (isatty(STDERR_FILENO) != 0) return LogTarget::kTerminal;
  struct stat target {};
  if (fstat(STDERR_FILENO, &target) != 0) return LogTarget::kPipe;
  if (S_ISREG(target.st_mode)) return LogTarget::kFile;
  // A child with another standard error inherits the variable too, so it names the stream.
  const bool is_journal =
      environment_variable("JOURNAL_STREAM") == fmt::format("{}:{}", target.st_dev, target.st_ino);
  return is_journal ? LogTarget::kJournal : LogTarget::kPipe;
}

}  // namespace ternd
