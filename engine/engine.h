#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/interface/options.h"
#include "engine/interface/request.h"
#include "engine/interface/runner.h"
#include "engine/interface/stats.h"

namespace ternd {

struct EngineHealth {
  double silent_seconds = 0;           // since its loop last came round, as it does even when idle
  std::optional<std::string> failure;  // what the Runner threw; every request then ends as kFailed
};

// The reader's end of one request. Dropping it cancels the request. It may outlive the Engine.
class Generation {
 public:
  Generation(Generation&&) noexcept;
  Generation& operator=(Generation&&) noexcept;
  ~Generation();

  // Takes what has arrived, which may be nothing. Never blocks.
  GenerationUpdate poll();

  // Blocks until there is something to take. Throws an Error in place of kFailed.
  GenerationUpdate wait();

  // For a reader that has seen its own reason to end, such as a stop string. Like dropping the
  // handle, but not counted as a cancellation. If it had not finished, it does so as kCancelled.
  void stop();

 private:
  friend class Engine;
  class Reader;

  explicit Generation(std::unique_ptr<Reader> reader);

  std::unique_ptr<Reader> reader_;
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
