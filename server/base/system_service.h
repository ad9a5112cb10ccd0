#pragma once

#include <functional>
#include <string>

// Windows' service, which is the counterpart of the systemd unit. Each function throws an Error if
// it fails, and on Linux all of them do.
namespace ternd {

// Copies this program to where only administrators can change it, makes the service's folders, and
// registers the service. If it is installed already, that is an upgrade.
void install_service();

// It stops the service first, and leaves the settings and the data.
void uninstall_service();

// These wait until it is done.
void start_service();
void stop_service();
std::string reload_service();  // gives the server's fault, or nothing

// For the process that Windows starts. `work` gives the exit status.
void run_as_service(const std::function<int()>& work);

}  // namespace ternd
