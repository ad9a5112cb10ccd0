#pragma once

// The top of engine/ is what the server calls. An Engine runs the scheduler and a model on its own
// thread; requests reach that thread through a Mailbox, and tokens return through a Channel each.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/interface/options.h"
#include "engine/interface/request.h"
#include "engine/interface/runner.h"
#include "engine/interface/stats.h"

namespace ternd {

class Channel;

struct EngineHealth {
  double silent_seconds = 0;  // since the thread's last heartbeat, which it gives even when idle
  std::optional<std::string> failure;  // what the Runner threw; every request then ends as kFailed
};

// The reader's end of one request. Dropping it cancels the request. It may outlive the Engine.
class Generation {
 public:
  explicit Generation(std::shared_ptr<Channel> channel);
  Generation(Generation&&) noexcept = default;
  Generation& operator=(Generation other) noexcept;
  ~Generation();

  // Takes what has arrived, which may be nothing. Never blocks.
  GenerationUpdate poll();

  // Blocks until there is something to take. Throws an Error in place of kFailed.
  GenerationUpdate wait();

  // Ends the request for a reason of the reader's, such as a stop string. An unfinished request
  // finishes as kCancelled, but unlike dropping the handle, this is not counted as a cancellation.
  void stop();

 private:
  std::shared_ptr<Channel> channel_;  // null once moved from
};

// Runs requests on one thread of its own. Every method is thread-safe and none waits for a step.
class Engine {
 public:
  Engine(std::unique_ptr<Runner> runner, const EngineOptions& options);
  ~Engine();  // cancels what is unfinished

  // `on_update` is called from the engine thread when `poll` has something new. It must be quick
  // and may not use the Generation; it is never called once the Generation is destroyed.
  // Throws an Error if the prompt is empty, exceeds the context or holds an unknown token.
  // With no tokens to generate, as when the prompt fills the context, the prompt is still computed
  // and cached, and the request ends as kLength.
  Generation submit(GenerationRequest request, std::function<void()> on_update = {});

  const RunnerLimits& limits() const;
  EngineStats stats() const;
  EngineHealth health() const;

 private:
  class Loop;

  std::unique_ptr<Loop> loop_;
};

}  // namespace ternd
