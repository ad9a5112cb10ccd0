#include "tests/simulation/simulation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace ternd::test {

double Machine::seconds(const std::vector<Segment>& segments) const {
  int rows = 0;
  double rest = 0;
  for (const Segment& segment : segments) {
    const auto count = static_cast<int>(segment.tokens.size());
    rows += count;
    rest += per_sample * static_cast<double>(segment.samples.size()) +
            per_cached_token * segment.first +
            per_attended_pair * count * (segment.first + (count + 1) / 2.0);
  }
  const double multiply = per_row * round_up(rows, tile_rows);
  return slowdown * (std::max(read_weights, multiply) + rest);
}

Simulation::Simulation(const SimulationOptions& options)
    : machine(options.machine),
      runner_(options.limits),
      scheduler_(options.limits, options.slots),
      random_(options.seed) {}

Client& Simulation::add(GenerationRequest request, double delay) {
  clients_.push_back({.request = std::move(request), .arrives_at = now_ + delay});
  return clients_.back();
}

bool Simulation::step() {
  for (Client& client : clients_) act(client);
  const StepPlan& plan = scheduler_.plan(now_);
  if (plan.segments.empty()) {
    const double next = next_event();
    if (next == kNever) return false;
    now_ = next;
    return true;
  }
  steps_.push_back(measure(plan));
  runner_.submit(plan);
  now_ += steps_.back().seconds;
  for (Sequence* sequence : scheduler_.commit(runner_.collect(), steps_.back().seconds)) {
    deliver(*arrived_[sequence->id()]);
  }
  return true;
}

void Simulation::run() {
  while (step()) {
  }
}

void Simulation::act(Client& client) {
  if (client.received.finish || client.arrives_at > now_) return;
  if (!client.sequence) {
    client.sequence =
        std::make_unique<Sequence>(std::ssize(arrived_), client.request, limits(), now_);
    arrived_.push_back(&client);
    if (client.sequence->output.finish) return deliver(client);
    scheduler_.add(*client.sequence);
  }
  if (client.cancels_at <= now_) {
    scheduler_.remove(*client.sequence);
    client.sequence.reset();
    client.received.finish = FinishReason::kCancelled;
  } else if (client.stalled_until <= now_) {
    client.stalled_until = kNever;
    scheduler_.unblock(*client.sequence);
  }
}

double Simulation::next_event() const {
  double next = kNever;
  for (const Client& client : clients_) {
    if (client.received.finish) continue;
    next = std::min(next, client.sequence ? client.stalled_until : client.arrives_at);
  }
  return next;
}

StepRecord Simulation::measure(const StepPlan& plan) {
  StepRecord record;
  std::vector<Segment> decoding;
  for (const Segment& segment : plan.segments) {
    record.rows += static_cast<int>(segment.tokens.size());
    for (const Client* client : arrived_) {
      const bool feeds_newest_token = client->sequence && !client->received.tokens.empty() &&
                                      &client->sequence->tokens().back() == segment.tokens.data();
      if (feeds_newest_token) decoding.push_back(segment);
    }
  }
  record.decoding_rows = static_cast<int>(decoding.size());
  record.plain_seconds = machine.seconds(decoding);

  const auto uniform = [this] { return std::ldexp(static_cast<double>(random_()), -32); };
  record.outlier = uniform() < machine.outlier_rate;
  record.seconds = machine.seconds(plan.segments) * (1 + machine.noise * (2 * uniform() - 1)) *
                   (record.outlier ? 20 : 1);
  return record;
}

void Simulation::deliver(Client& client) {
  GenerationUpdate& output = client.sequence->output;
  append(client.received, output);
  client.token_times.resize(client.received.tokens.size(), now_);
  client.unread += static_cast<int>(output.tokens.size() + output.prompt_scores.size());
  output.tokens.clear();
  output.prompt_scores.clear();
  if (output.finish) {
    client.sequence.reset();
  } else if (client.stalls_every > 0 && client.unread >= client.stalls_every) {
    client.unread = 0;
    client.stalled_until = now_ + client.stall_seconds;
    scheduler_.block(*client.sequence);
  }
}

void finish_and_check(Simulation& simulation) {
  while (simulation.step()) ASSERT_TRUE(simulation.scheduler().audit());
  for (const Client& client : simulation.clients()) {
    if (client.received.finish == FinishReason::kCancelled) continue;
    const GenerationUpdate expected = expected_output(client.request, simulation.limits());
    EXPECT_EQ(client.received.finish, expected.finish);
    EXPECT_TRUE(client.received.tokens == expected.tokens);
    EXPECT_TRUE(client.received.prompt_scores == expected.prompt_scores);
  }
}

}  // namespace ternd::test
