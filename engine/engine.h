#pragma once

// The top of engine/ is what the server calls. An Engine is one model with its scheduler. It runs
// on an EngineThread, where several may take turns. Requests reach that thread through a Mailbox,
// and their results return through a Channel each.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/interface/encoder.h"
#include "engine/interface/options.h"
#include "engine/interface/request.h"
#include "engine/interface/runner.h"
#include "engine/interface/stats.h"

namespace ternd {

class Channel;
class EngineThread;
class HostedModel;

struct EngineHealth {
  double silent_seconds = 0;  // since the thread's last heartbeat, which it gives even when idle
  std::optional<std::string> failure;  // what the model threw; its requests then end as kFailed
};

// Lets any thread see how far a request has come. It may outlive the Generation and the Engine.
class RequestWatch {
 public:
  explicit RequestWatch(std::shared_ptr<Channel> channel);

  RequestProgress progress() const;

 private:
  std::shared_ptr<Channel> channel_;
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

  RequestWatch watch() const;

 private:
  std::shared_ptr<Channel> channel_;  // null once moved from
};

// The thread ends with its last owner, and each Engine on it is one.
std::shared_ptr<EngineThread> start_engine_thread();

// As in EngineHealth, for when the thread may have no model.
double silent_seconds(const EngineThread& thread);

// Runs one model's requests. Every method is thread-safe and none waits for a step.
class Engine {
 public:
  // With no `thread`, it starts one of its own. Engines on one thread share its time by their
  // tenants' weights, and their steps never overlap. They may come and go while others run.
  // Without `pictures`, it refuses a request that has any.
  Engine(std::unique_ptr<Runner> runner, const EngineOptions& options,
         std::shared_ptr<EngineThread> thread = nullptr,
         std::unique_ptr<PictureEncoder> pictures = nullptr);
  Engine(std::unique_ptr<Encoder> encoder, const EngineOptions& options,
         std::shared_ptr<EngineThread> thread = nullptr);

  // Waits for the thread's present step, cancels what is unfinished, saves what the disk tier
  // lacks, and then frees the model on the calling thread, which must not be the engine's.
  ~Engine();

  // `on_update` is called from the engine thread when `poll` has something new. It must be quick
  // and may not use the Generation; it is never called once the Generation is destroyed.
  // Throws an Error if the prompt is empty, exceeds the context or holds an unknown token.
  // With no tokens to generate, as when the prompt fills the context, the prompt is still computed
  // and cached, and the request ends as kLength.
  Generation submit(GenerationRequest request, std::function<void()> on_update = {});

  // For a model whose `vector_size` is not 0, which refuses `submit`. `on_update` is also called as
  // inputs end. Throws an Error if there are no inputs, or if one would be refused as a prompt.
  Generation embed(EmbeddingRequest request, std::function<void()> on_update = {});

  const RunnerLimits& limits() const;  // an Encoder's have no pages
  EngineStats stats() const;
  EngineHealth health() const;

 private:
  std::shared_ptr<EngineThread> thread_;
  std::unique_ptr<HostedModel> model_;
};

}  // namespace ternd
