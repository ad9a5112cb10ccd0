#include "server/cli/supervisor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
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
  serve(hooks);
  drain();
  return failure_;
}

void Supervisor::serve(const Hooks& hooks) {
  ReloadChannel channel;
  for (Signal signal = Signal::kNone; signal != Signal::kStop && !failure_;) {
    watch_start(hooks);
    signal = hooks.wait(kWatchInterval);
    if (channel.take_requests() || signal == Signal::kReload) begin_reload(hooks);
    watch_reload(hooks, channel);
    watch_threads();
    report_dropped_log_lines();
  }
}

void Supervisor::watch_start(const Hooks& hooks) {
  if (has_started_ || !models_.health().has_started) return;
  has_started_ = true;
  if (hooks.on_started) hooks.on_started();
  manager_.report_ready(status_());
}

void Supervisor::watch_threads() {
  if (failure_) return;
  const RegistryHealth health = models_.health();
  if (health.failure) {
    failure_ = printable(*health.failure);
    spdlog::error("the engine failed: {}", *failure_);
    return;
  }
  const double network_silence = server_.network_silent_seconds();
  manager_.feed_watchdog(std::max(health.silent_seconds, network_silence));
  note_silence("the engine", health.silent_seconds, is_engine_stuck_);
  note_silence("the network thread", network_silence, is_network_stuck_);
}

void Supervisor::note_silence(std::string_view part, double seconds, bool& is_stuck) {
  if (is_stuck == (seconds > options_.stuck_seconds)) return;
  is_stuck = !is_stuck;
  if (is_stuck) {
    spdlog::error("{} has made no progress for {} s (server.stuck_timeout)", part,
                  options_.stuck_seconds);
    manager_.report_status(fmt::format("{} is stuck", part));
  } else {
    spdlog::warn("{} is making progress again", part);
    if (!is_hopeless()) manager_.report_status(status_());
  }
}

// Whoever still waits for an earlier reload gets this one's outcome.
void Supervisor::begin_reload(const Hooks& hooks) {
  if (has_started_) manager_.report_reloading();
  hooks.begin_reload();
  is_reloading_ = true;
}

// systemd hears first, so that its status is current when `systemctl reload` returns.
void Supervisor::watch_reload(const Hooks& hooks, ReloadChannel& channel) {
  if (!is_reloading_) return;
  const std::optional<std::string> fault = hooks.reload_outcome();
  if (!fault) {
    if (has_started_) manager_.report_waiting();
    return;
  }
  is_reloading_ = false;
  if (has_started_) {
    manager_.report_ready(status_() + (fault->empty() ? "" : "; the last reload failed: ") +
                          *fault);
  }
  channel.answer(*fault);
}

void Supervisor::drain() {
  server_.stop_admission();
  const std::string status = fmt::format("stopping: open requests have {} s to finish",
                                         is_hopeless() ? 0 : options_.drain_seconds);
  spdlog::info(status);
  const std::chrono::duration<double> teardown = kLongestTeardown;
  manager_.report_stopping(status,
                           options_.drain_seconds + 2 * (kSecondsToSendErrors + teardown.count()));
  await_requests(options_.drain_seconds, [this] { return is_hopeless(); });
  server_.abort_requests();
  await_requests(kSecondsToSendErrors, [] { return false; });
  watch_threads();
}

void Supervisor::await_requests(double seconds, const std::function<bool()>& gives_up) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (server_.open_requests() > 0 && !gives_up() &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kDrainInterval);
    watch_threads();
  }
}

}  // namespace ternd
