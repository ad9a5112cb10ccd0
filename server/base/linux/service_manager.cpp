#include "server/base/service_manager.h"

#include <fmt/core.h>
#ifdef TERND_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

#include <cstdint>

#include "engine/base/values.h"

namespace ternd {
namespace {

// Parts of the start report no progress, as when a driver compiles kernels for a new card.
constexpr double kSecondsAfterProgress = 300;
constexpr auto kProgressInterval = std::chrono::seconds(1);
constexpr int kFeedingsPerTimeout = 8;

#ifndef TERND_SYSTEMD
// A build without libsystemd installs no unit, so it has nobody to tell.
void sd_notify(int /*unset_environment*/, const char* /*state*/) {}
int sd_watchdog_enabled(int /*unset_environment*/, uint64_t* /*timeout*/) { return 0; }
#endif

void notify_systemd(std::string_view assignments, std::string_view status) {
  sd_notify(0, fmt::format("{}STATUS={}", assignments, printable(status)).c_str());
}

std::string timeout_extension(double seconds) {
  return fmt::format("EXTEND_TIMEOUT_USEC={}\n", static_cast<int64_t>(seconds * 1e6));
}

}  // namespace

ServiceManager::ServiceManager() {
  if (uint64_t timeout = 0; sd_watchdog_enabled(0, &timeout) > 0) {
    feeding_interval_ = std::chrono::microseconds(timeout / kFeedingsPerTimeout);
  }
}

void ServiceManager::report_progress(std::string_view task, double fraction) {
  const Clock::time_point now = Clock::now();
  if (task == progress_ && now - progress_at_ < kProgressInterval) return;
  progress_ = task;
  progress_at_ = now;
  notify_systemd(timeout_extension(kSecondsAfterProgress),
                 fmt::format("{}: {}%", task, static_cast<int>(fraction * 100)));
}

void ServiceManager::report_ready(std::string_view status) { notify_systemd("READY=1\n", status); }

void ServiceManager::report_status(std::string_view status) { notify_systemd("", status); }

// The time lets a unit of Type=notify-reload match this to its signal.
void ServiceManager::report_reloading() {
  const auto now = std::chrono::floor<std::chrono::microseconds>(Clock::now().time_since_epoch());
  notify_systemd(fmt::format("RELOADING=1\nMONOTONIC_USEC={}\n", now.count()), "reloading");
}

void ServiceManager::report_waiting() {
  const Clock::time_point now = Clock::now();
  if (now - progress_at_ < kProgressInterval) return;
  progress_at_ = now;
  notify_systemd(timeout_extension(kSecondsAfterProgress), "reloading: waiting for the models");
}

void ServiceManager::report_stopping(std::string_view status, double seconds_needed) {
  notify_systemd("STOPPING=1\n" + timeout_extension(seconds_needed), status);
}

void ServiceManager::feed_watchdog(double silent_seconds) {
  const Clock::time_point now = Clock::now();
  if (!feeding_interval_ || now - fed_at_ < *feeding_interval_) return;
  if (std::chrono::duration<double>(silent_seconds) > now - fed_at_) return;
  fed_at_ = now;
  sd_notify(0, "WATCHDOG=1");
}

}  // namespace ternd
