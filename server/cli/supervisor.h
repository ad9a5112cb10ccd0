#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "server/api/server.h"
#include "server/base/reload_channel.h"
#include "server/base/service_manager.h"
#include "server/base/stop_signal.h"
#include "server/models/model_registry.h"

namespace ternd {

// How long the process may take to end once a Supervisor has returned. A stuck engine never stops.
inline constexpr auto kLongestTeardown = std::chrono::seconds(10);

// The main thread's job while models are served: signals, reloads, the health of the engine's and
// the network's threads, and the drain.
class Supervisor {
 public:
  struct Hooks {
    std::function<Signal(std::chrono::milliseconds patience)> wait = wait_for_signal;
    std::function<void()> on_started;  // once the models that are always loaded have been tried
    std::function<void()> begin_reload;
    std::function<std::optional<std::string>()> reload_outcome;  // as Reloader::outcome
  };

  // Borrows the first four. `status` gives systemd's line for the service while all is well.
  Supervisor(Server& server, const ServerOptions& options, const ModelRegistry& models,
             ServiceManager& manager, std::function<std::string()> status);

  // Returns after a stop signal or a failure of the engine, once each request has had its reply or
  // its error. Gives the failure's cause, if there was one.
  std::optional<std::string> run(const Hooks& hooks);

 private:
  void serve(const Hooks& hooks);
  void watch_start(const Hooks& hooks);
  void watch_threads();
  void note_silence(std::string_view part, double seconds, bool& is_stuck);
  void begin_reload(const Hooks& hooks);
  void watch_reload(const Hooks& hooks, ReloadChannel& channel);
  bool is_hopeless() const { return failure_ || is_engine_stuck_ || is_network_stuck_; }
  void drain();
  void await_requests(double seconds, const std::function<bool()>& gives_up);

  Server& server_;
  const ServerOptions& options_;
  const ModelRegistry& models_;
  ServiceManager& manager_;
  const std::function<std::string()> status_;
  bool has_started_ = false;
  bool is_reloading_ = false;
  bool is_engine_stuck_ = false;
  bool is_network_stuck_ = false;
  std::optional<std::string> failure_;
};

}  // namespace ternd
