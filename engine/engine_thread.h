#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <thread>

#include "engine/clock.h"
#include "engine/mailbox.h"
#include "engine/scheduler/turn_policy.h"

namespace ternd {

// The one thread that runs the steps of some models, each in its turn. The public methods are for
// other threads.
class EngineThread {
 public:
  EngineThread();
  ~EngineThread();  // every model must have been removed

  // Where a new model's messages are to go.
  Address new_address() { return {.mailbox = mailbox_, .model = next_model_++}; }

  void add(HostedModel& model);

  // Cancels the model's requests, and returns once the thread will no longer touch it.
  void remove(const HostedModel& model);

  double silent_seconds() const { return engine_seconds() - heartbeat_at_; }

 private:
  void run();
  void handle(Message& message);
  bool take_turn();

  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::atomic<ModelId> next_model_ = 1;
  std::atomic<double> heartbeat_at_ = engine_seconds();

  // Only the thread uses these.
  std::map<ModelId, HostedModel*> models_;
  TurnPolicy turns_;
  bool shutting_down_ = false;

  std::thread thread_;  // last, since it uses all the rest
};

}  // namespace ternd
