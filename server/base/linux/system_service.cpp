#include "server/base/system_service.h"

#include "engine/base/error.h"

namespace ternd {
namespace {

[[noreturn]] void leave_to_systemd(std::string_view verb) {
  fail("this command is for Windows; on Linux, run `systemctl {} ternd`", verb);
}

}  // namespace

void install_service() { leave_to_systemd("enable"); }
void uninstall_service() { leave_to_systemd("disable --now"); }
void start_service() { leave_to_systemd("start"); }
void stop_service() { leave_to_systemd("stop"); }
std::string reload_service() { leave_to_systemd("reload"); }
void run_as_service(const std::function<int()>& /*work*/) { leave_to_systemd("start"); }

}  // namespace ternd
