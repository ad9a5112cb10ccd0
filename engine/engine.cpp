#include "engine/engine.h"

#include <utility>

#include "engine/channel.h"
#include "engine/engine_thread.h"
#include "engine/hosted_model.h"

namespace ternd {

RequestWatch::RequestWatch(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

RequestProgress RequestWatch::progress() const { return channel_->progress(); }

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation& Generation::operator=(Generation other) noexcept {
  channel_.swap(other.channel_);
  return *this;
}

Generation::~Generation() {
  if (channel_) channel_->close(Message::Kind::kCancel);
}

GenerationUpdate Generation::poll() { return channel_->poll(); }
GenerationUpdate Generation::wait() { return channel_->wait(); }
void Generation::stop() { channel_->close(Message::Kind::kStop); }
RequestWatch Generation::watch() const { return RequestWatch(channel_); }

std::shared_ptr<EngineThread> start_engine_thread() { return std::make_shared<EngineThread>(); }

double silent_seconds(const EngineThread& thread) { return thread.silent_seconds(); }

Engine::Engine(std::unique_ptr<Runner> runner, const EngineOptions& options,
               std::shared_ptr<EngineThread> thread, std::unique_ptr<PictureEncoder> pictures)
    : thread_(thread ? std::move(thread) : start_engine_thread()),
      model_(std::make_unique<HostedModel>(std::move(runner), std::move(pictures), options,
                                           thread_->new_address())) {
  thread_->add(*model_);
}

Engine::Engine(std::unique_ptr<Encoder> encoder, const EngineOptions& options,
               std::shared_ptr<EngineThread> thread)
    : thread_(thread ? std::move(thread) : start_engine_thread()),
      model_(std::make_unique<HostedModel>(std::move(encoder), options, thread_->new_address())) {
  thread_->add(*model_);
}

Engine::~Engine() {
  thread_->remove(*model_);
  model_->finish_saving();
}

Generation Engine::submit(GenerationRequest request, std::function<void()> on_update) {
  return Generation(model_->submit(std::move(request), std::move(on_update)));
}

Generation Engine::embed(EmbeddingRequest request, std::function<void()> on_update) {
  return Generation(model_->embed(std::move(request), std::move(on_update)));
}

const RunnerLimits& Engine::limits() const { return model_->limits(); }

EngineStats Engine::stats() const { return model_->stats(); }

EngineHealth Engine::health() const {
  return {.silent_seconds = thread_->silent_seconds(), .failure = model_->failure()};
}

}  // namespace ternd
