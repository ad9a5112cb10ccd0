#include "tests/simulation/simulation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engine/scheduler/run_step.h"
#include "kernels/check.h"

namespace ternd::test {
namespace {

constexpr double kIdlePollSeconds = 0.25;  // as on the engine's thread

FakeOptions with_store(FakeOptions options, PageStore* store) {
  options.store = store;
  return options;
}

}  // namespace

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
  rest += copy_experts * (1 - std::pow(1 - 1.0 / 64, rows));
  const double multiply = per_row * round_up(rows, tile_rows);
  return slowdown * (std::max(read_weights, multiply) + rest);
}

Simulation::Simulation(const SimulationOptions& options)
    : machine(options.machine),
      drafter_machine_(options.drafter_machine),
      projector_(options.projector ? std::make_unique<FakeProjector>(*options.projector, now_)
                                   : nullptr),
      store_(options.disk != nullptr
                 ? std::make_unique<FakeStore>(*options.disk, options.limits.disk_slots, now_)
                 : nullptr),
      runner_(options.limits, with_store(options.model, store_.get())),
      scheduler_(options.limits, options.slots, options.speculation, runner_.drafter(),
                 {.pictures = projector_.get(), .store = store_.get()}),
      random_(options.seed) {
  runner_.before_step = [this](const StepPlan& plan) { measure(plan); };
  if (FakeDrafter* drafter = runner_.drafter()) {
    drafter->before_pass = [this](const DraftPlan& plan) { measure(plan); };
  }
}

Client& Simulation::add(GenerationRequest request, double delay) {
  clients_.push_back({.request = std::move(request), .arrives_at = now_ + delay});
  return clients_.back();
}

bool Simulation::step() {
  advance_to(now_);
  const double next = scheduler_.has_work() ? take_turn(kUnlimitedTurn) : next_event();
  if (next == kNever) return false;
  now_ = next;
  return true;
}

void Simulation::advance_to(double now) {
  now_ = now;
  for (Client& client : clients_) act(client);
  scheduler_.poll(now_);
}

double Simulation::take_turn(double turn_seconds) {
  if (!scheduler_.prepare(now_, turn_seconds)) {
    TERND_CHECK((projector_ || store_) && !scheduler_.has_work());
    return now_;
  }
  steps_.emplace_back();
  const double encoded_before = projector_ ? projector_->seconds : 0;
  for (Sequence* sequence : run_step(scheduler_, runner_, [this] { return now_; })) {
    deliver(*arrived_[sequence->id()]);
  }
  const double encoding = projector_ ? projector_->seconds - encoded_before : 0;
  steps_.back().picture_seconds += encoding;
  steps_.back().seconds += encoding;
  return now_;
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
  double next = store_ ? store_->next_result() : kNever;
  if (projector_) next = std::min(next, projector_->next_decoded());
  for (const Client& client : clients_) {
    if (client.received.finish) continue;
    next = std::min(next, client.sequence ? client.stalled_until : client.arrives_at);
    const bool is_loading = client.sequence && client.sequence->lease.loading_to > 0;
    if (is_loading) next = std::min(next, now_ + kIdlePollSeconds);
  }
  return next;
}

double Simulation::uniform() { return std::ldexp(static_cast<double>(random_()), -32); }

// Returns the time that it takes.
double Simulation::transfer(std::span<const PageCopy> copies) {
  const auto count = std::count_if(copies.begin(), copies.end(), [this](const PageCopy& copy) {
    return std::max(copy.from, copy.to) >= limits().pages;
  });
  steps_.back().transfers += static_cast<int>(count);
  return static_cast<double>(count) * limits().host_copy_seconds;
}

void Simulation::measure(const DraftPlan& plan) {
  StepRecord& record = steps_.back();
  std::vector<Segment> segments;
  for (const DraftSegment& segment : plan.segments) {
    segments.push_back(segment.rows);
    record.pass_rows += static_cast<int>(segment.rows.tokens.size());
  }
  double seconds =
      drafter_machine_.seconds(segments) * (1 + drafter_machine_.noise * (2 * uniform() - 1));
  if (!runner_.drafter()->limits().pool) seconds += transfer(plan.copies);
  record.pass_seconds += seconds;
  now_ += seconds;
}

void Simulation::measure(const StepPlan& plan) {
  StepRecord& record = steps_.back();
  if (plan.segments.size() == 1 && plan.segments.front().layers > 0) {
    const double seconds =
        machine.seconds(plan.segments) * plan.segments.front().layers / limits().layers;
    record.picture_seconds += seconds;
    record.seconds += seconds;
    now_ += seconds;
    return;
  }
  if (store_ && plan.segments.empty()) {
    const double seconds = transfer(plan.copies);
    record.seconds += seconds;
    now_ += seconds;
    return;
  }
  std::vector<Segment> decoding;
  for (const Segment& segment : plan.segments) {
    record.rows += static_cast<int>(segment.tokens.size());
    record.drafts += segment.drafts;
    for (const Client* client : arrived_) {
      const bool feeds_newest_token = client->sequence && !client->received.tokens.empty() &&
                                      &client->sequence->tokens().back() == segment.tokens.data();
      if (feeds_newest_token) {
        decoding.push_back({.first = segment.first,
                            .tokens = segment.tokens.first(1),
                            .samples = segment.samples.first(1)});
      }
    }
  }
  record.decoding_rows = static_cast<int>(decoding.size());
  record.plain_seconds = machine.seconds(decoding);

  record.outlier = uniform() < machine.outlier_rate;
  record.quiet_seconds = machine.seconds(plan.segments);
  double seconds =
      record.quiet_seconds * (1 + machine.noise * (2 * uniform() - 1)) * (record.outlier ? 20 : 1);
  seconds += transfer(plan.copies);
  record.seconds += seconds;
  now_ += seconds;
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

void Simulation::check_outputs() const {
  for (const Client& client : clients_) {
    if (client.received.finish == FinishReason::kCancelled) continue;
    const GenerationUpdate expected = expected_output(client.request, limits());
    EXPECT_EQ(client.received.finish, expected.finish);
    EXPECT_TRUE(client.received.tokens == expected.tokens);
    EXPECT_TRUE(client.received.prompt_scores == expected.prompt_scores);
  }
}

void finish_and_check(Simulation& simulation) {
  while (simulation.step()) ASSERT_TRUE(simulation.audit());
  simulation.check_outputs();
}

const Client& serve_alone(Simulation& simulation, GenerationRequest request) {
  const Client& client = simulation.add(std::move(request));
  finish_and_check(simulation);
  return client;
}

int cached_of(Simulation& simulation, GenerationRequest request) {
  return serve_alone(simulation, std::move(request)).received.stats.cached_tokens;
}

GenerationRequest next_turn(const Client& client, int more_tokens) {
  GenerationRequest request = client.request;
  for (const SampledToken& reply : client.received.tokens) request.prompt.push_back(reply.token);
  request.prompt.resize(request.prompt.size() + more_tokens, 1);
  return request;
}

GenerationRequest diverging(GenerationRequest request, Position shared, int variant) {
  request.prompt.resize(shared + 1);
  const Token other = (request.prompt.back() + variant) % 100;
  request.prompt.back() = other;
  request.prompt.resize(shared + 2 * kPageTokens, other);
  request.max_tokens = 1;
  return request;
}

GenerationRequest of_tenant(GenerationRequest request, const std::string& tenant) {
  request.cache_scope = request.owner.tenant = tenant;
  return request;
}

double longest_gap(const Client& client) {
  double gap = 0;
  for (size_t i = 1; i < client.token_times.size(); ++i) {
    gap = std::max(gap, client.token_times[i] - client.token_times[i - 1]);
  }
  return gap;
}

}  // namespace ternd::test
