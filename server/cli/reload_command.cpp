#include "server/cli/commands.h"

#include "engine/base/error.h"
#include "server/base/reload_channel.h"

namespace ternd {

Command reload_command() {
  return {.name = "reload",
          .summary = "Have the service read its settings again, and wait until they hold",
          .example = "ternd reload",
          .run = [] {
            const std::string fault = request_reload();
            if (!fault.empty()) fail("the reload failed: {}", fault);
          }};
}

}  // namespace ternd
