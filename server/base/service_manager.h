#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace ternd {

// Tells systemd how the service is doing. It does nothing without $NOTIFY_SOCKET, or in a build
// without libsystemd.
class ServiceManager {
 public:
  ServiceManager();

  // May be called at any rate. Each report makes systemd wait longer for the start.
  void report_progress(std::string_view task, double fraction);

  void report_ready(std::string_view status);  // after the start, and after each reload
  void report_status(std::string_view status);
  void report_reloading();
  void report_waiting();  // at any rate, while a reload waits for models to download and load
  void report_stopping(std::string_view status, double seconds_needed);

  // Called often. It feeds the watchdog only if there has been a heartbeat since it last did.
  void feed_watchdog(double silent_seconds);

 private:
  using Clock = std::chrono::steady_clock;

  std::optional<Clock::duration> feeding_interval_;
  Clock::time_point fed_at_ = Clock::now();
  std::string progress_;
  Clock::time_point progress_at_;
};

}  // namespace ternd
