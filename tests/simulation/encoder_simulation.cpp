#include "tests/simulation/encoder_simulation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/scheduler/run_step.h"
#include "kernels/check.h"

namespace ternd::test {

EncoderSimulation::EncoderSimulation(const EncoderMachine& machine, uint32_t seed)
    : machine_(machine), random_(seed) {
  encoder_.before_step = [this](const EncoderStep& step) { measure(step); };
}

EmbeddingClient& EncoderSimulation::add(EmbeddingRequest request, double delay) {
  clients_.push_back({.request = std::move(request), .arrives_at = now_ + delay});
  return clients_.back();
}

void EncoderSimulation::advance_to(double now) {
  now_ = now;
  for (RequestId id = 0; id < std::ssize(clients_); ++id) {
    EmbeddingClient& client = clients_[id];
    if (client.received.finish || client.arrives_at > now) continue;
    if (!client.job) {
      client.job =
          std::make_unique<EmbeddingJob>(id, client.request, request_limits(kEncoderLimits), now);
      client.job->feed(scheduler_, next_id_, now);
    }
    if (client.cancels_at > now) continue;
    client.job->withdraw(scheduler_);
    client.job->output.finish = FinishReason::kCancelled;
    finish(client);
  }
}

double EncoderSimulation::take_turn(double turn_seconds) {
  TERND_CHECK(scheduler_.prepare(now_, turn_seconds));
  for (Sequence* input : scheduler_.running())
    clients_[input->input.request].job->count(*input, now_);
  for (Sequence* input : run_step(scheduler_, encoder_, [this] { return now_; })) {
    EmbeddingClient& client = clients_[input->input.request];
    client.job->collect(*input, now_);
    client.job->feed(scheduler_, next_id_, now_);
    if (client.job->output.finish) finish(client);
  }
  return now_;
}

double EncoderSimulation::next_event() const {
  double next = kNever;
  for (const EmbeddingClient& client : clients_) {
    if (!client.received.finish) next = std::min(next, client.arrives_at);
  }
  return next;
}

void EncoderSimulation::check_outputs() const {
  for (const EmbeddingClient& client : clients_) {
    if (client.received.finish == FinishReason::kCancelled) continue;
    EXPECT_EQ(client.received.finish, FinishReason::kLength);
    EXPECT_TRUE(client.received.vectors == expected_vectors(client.request));
    EXPECT_EQ(client.received.stats.prefilled_tokens, tokens_in(client.request));
  }
}

void EncoderSimulation::measure(const EncoderStep& step) {
  double seconds = machine_.read_weights;
  for (const EncoderInput& input : step.inputs) {
    const auto rows = static_cast<double>(input.tokens.size());
    seconds += rows * (machine_.per_row + rows * machine_.per_attended_pair);
  }
  const double uniform = std::ldexp(static_cast<double>(random_()), -32);
  seconds *= step.layers * (1 + machine_.noise * (2 * uniform - 1));
  steps_.push_back({static_cast<int>(step.inputs.size()), step.layers, seconds});
  now_ += seconds;
}

void EncoderSimulation::finish(EmbeddingClient& client) {
  client.received = std::move(client.job->output);
  client.finished_at = now_;
  client.job.reset();
}

}  // namespace ternd::test
