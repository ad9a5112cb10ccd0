#include "server/cli/supervisor.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "engine/base/values.h"
#include "server/base/logging.h"

namespace ternd {
namespace {

constexpr auto kWatchInterval = std::chrono::milliseconds(200);
constexpr auto kDrainInterval = std::chrono::milliseconds(10);
constexpr double kSecondsToSendErrors = 5;

}  // namespace

Supervisor::Supervisor(Server& server, const ServerOptions& options, const ModelRegistry& models,
                       ServiceManager& manager, std::function<std::string()> status)
    : server_(server),
      options_(options),
      models_(models),
      manager_(manager),
      status_(std::move(status)) {}

std::optional<std::string> Supervisor::run(const Hooks& hooks) {
  for (Signal signal = Signal::kNone; signal != Signal::kStop && !failure_;) {
    watch_start(hooks);
    signal = hooks.wait(kWatchInterval);
    if (signal == Signal::kReload) reload(hooks);
    watch_engine();
    report_dropped_log_lines();
  }
  drain();
  return failure_;
}

void Supervisor::watch_start(const Hooks& hooks) {
  if (has_started_ || !models_.health().has_started) return;
  has_started_ = true;
  if (hooks.on_started) hooks.on_started();
  manager_.report_ready(status_());
}

void Supervisor::watch_engine() {
  if (failure_) return;
  const RegistryHealth health = models_.health();
  if (health.failure) {
    failure_ = printable(*health.failure);
    spdlog::error("the engine failed: {}", *failure_);
    return;
  }
  manager_.feed_watchdog(health.silent_seconds);
  if (is_stuck_ == (health.silent_seconds > options_.stuck_seconds)) return;
  is_stuck_ = !is_stuck_;
  if (is_stuck_) {
    spdlog::error("the engine has made no progress for {} s (server.stuck_timeout)",
                  options_.stuck_seconds);
  } else {
    spdlog::warn("the engine is making progress again");
  }
  manager_.report_status(is_stuck_ ? "the engine is stuck" : status_());
}

void Supervisor::reload(const Hooks& hooks) {
  if (has_started_) manager_.report_reloading();
  const bool succeeded = hooks.reload();
  server_.count_reload(succeeded);
  if (has_started_)
    manager_.report_ready(status_() + (succeeded ? "" : "; the last reload failed"));
}

void Supervisor::drain() {
  server_.stop_admission();
  const std::string status = fmt::format("stopping: open requests have {} s to finish",
                                         failure_ || is_stuck_ ? 0 : options_.drain_seconds);
  spdlog::info(status);
  const std::chrono::duration<double> teardown = kLongestTeardown;
  manager_.report_stopping(status,
                           options_.drain_seconds + 2 * (kSecondsToSendErrors + teardown.count()));
  await_requests(options_.drain_seconds, [this] { return failure_ || is_stuck_; });
  server_.abort_requests();
  await_requests(kSecondsToSendErrors, [] { return false; });
  watch_engine();
}

void Supervisor::await_requests(double seconds, const std::function<bool()>& is_hopeless) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (server_.open_requests() > 0 && !is_hopeless() &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kDrainInterval);
    watch_engine();
  }
}

}  // namespace ternd
