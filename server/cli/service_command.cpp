#include "server/cli/commands.h"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/base/log_target.h"
#include "server/base/service_folders.h"
#include "server/base/system_service.h"
#include "server/config/flag_names.h"

namespace ternd {
namespace {

// Windows may end the process once it hears of a failure, so the cause is logged first.
int serve_as_service() try {
  const Command commands[] = {serve_command()};
  const std::string arguments[] = {"serve", "--config", service_folders().settings_file.string()};
  run_command_line(commands, arguments);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  fmt::print(log_stream(), "{}\n", printable(with_flags(message_of(error))));
  return EXIT_FAILURE;
}

void control_service(const std::string& action) {
  if (action == "install") return install_service();
  if (action == "start") return start_service();
  if (action == "stop") return stop_service();
  if (action == "uninstall") return uninstall_service();
  if (action == "run") return run_as_service(serve_as_service);  // what Windows itself runs
  if (action != "reload") {
    fail("expected install, start, stop, reload or uninstall, not '{}'", printable(action));
  }
  if (const std::string fault = reload_service(); !fault.empty())
    fail("the reload failed: {}", fault);
}

}  // namespace

Command service_command() {
  const auto action = std::make_shared<std::string>();
  return {.name = "service",
          .summary = "On Windows, install and control the service",
          .example = "ternd service install",
          .options = {{.names = "action",
                       .value_name = "ACTION",
                       .help = "One of install, start, stop, reload and uninstall",
                       .set = [action](const std::string& text) { *action = text; },
                       .required = true}},
          .run = [action] { control_service(*action); }};
}

}  // namespace ternd
