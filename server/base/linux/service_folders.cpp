#include "server/base/service_folders.h"

namespace ternd {

// As in systemd/ternd.service.
ServiceFolders service_folders() {
  return {"/etc/ternd/ternd.yaml", "/var/lib/ternd", "/var/cache/ternd"};
}

std::string_view administrator_name() { return "root"; }

}  // namespace ternd
