#include "engine/engine_thread.h"

#include <algorithm>
#include <future>
#include <utility>
#include <vector>

#include "engine/hosted_model.h"

namespace ternd {

EngineThread::EngineThread() : thread_([this] { run(); }) {}

EngineThread::~EngineThread() {
  mailbox_->post({.kind = Message::Kind::kShutDown});
  thread_.join();
}

void EngineThread::add(HostedModel& model) {
  mailbox_->post({.kind = Message::Kind::kAddModel, .model = model.id(), .added = &model});
}

void EngineThread::remove(const HostedModel& model) {
  std::promise<void> removed;
  const std::future<void> done = removed.get_future();
  mailbox_->post(
      {.kind = Message::Kind::kRemoveModel, .model = model.id(), .removed = std::move(removed)});
  done.wait();
}

void EngineThread::run() {
  std::vector<Message> messages;
  bool idle = true;
  while (!shutting_down_) {
    mailbox_->take(messages, /*wait=*/idle);
    heartbeat_at_ = engine_seconds();
    for (Message& message : messages) handle(message);
    for (const auto& [id, model] : models_) {
      model->poll();
      model->publish_changes();
      if (model->has_failed()) turns_.remove(model->scheduler());
    }
    idle = !take_turn();
  }
}

void EngineThread::handle(Message& message) {
  if (message.kind == Message::Kind::kShutDown) shutting_down_ = true;
  if (message.kind == Message::Kind::kAddModel) {
    models_.emplace(message.model, message.added);
    return turns_.add(message.added->scheduler());
  }
  if (message.kind == Message::Kind::kWake) return;  // every model is polled in any case
  const auto found = models_.find(message.model);
  if (found == models_.end()) return;  // a reader may outlive its model
  HostedModel& model = *found->second;
  if (message.kind != Message::Kind::kRemoveModel) return model.handle(message);
  model.cancel_all();
  turns_.remove(model.scheduler());
  models_.erase(found);
  message.removed->set_value();
}

// Returns false if there was nothing to do.
bool EngineThread::take_turn() {
  const Turn turn = turns_.next();
  if (turn.model == nullptr) return false;
  const auto chosen = std::ranges::find(models_, turn.model,
                                        [](const auto& each) { return &each.second->scheduler(); });
  const double began_at = engine_seconds();
  chosen->second->step(turn.seconds);
  turns_.record(engine_seconds() - began_at);
  return true;
}

}  // namespace ternd
