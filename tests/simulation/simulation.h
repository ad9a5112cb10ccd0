#pragma once

#include <algorithm>
#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "engine/scheduler/scheduler.h"
#include "tests/simulation/fake_projector.h"
#include "tests/simulation/fake_store.h"
#include "tests/support/fake_runner.h"

namespace ternd::test {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// How long steps take, in seconds. Its form is not the cost model's: the knee is anywhere, and
// rows are multiplied in tiles.
struct Machine {
  double read_weights = 0.06;
  double per_row = 0.013;
  int tile_rows = 1;
  double per_sample = 0.001;
  double per_cached_token = 8e-6;
  double per_attended_pair = 2e-6;
  double noise = 0;         // each step is up to this share slower or faster
  double outlier_rate = 0;  // of steps that take 20 times as long
  double slowdown = 1;
  double copy_experts = 0;  // all that are not on the card, of which a row needs one in 64

  double seconds(const std::vector<Segment>& segments) const;
};

inline constexpr Machine kFastMachine{0.003, 4e-4, 16, 1e-5, 2e-8, 1e-8};  // a GPU

inline GenerationRequest request_of(int prompt_length, int max_tokens, uint32_t seed = 1) {
  return {.prompt = random_tokens(prompt_length, seed), .max_tokens = max_tokens};
}

struct Client {
  GenerationRequest request;
  double arrives_at = 0;
  double cancels_at = kNever;
  int stalls_every = 0;  // tokens and scores; 0 for a reader that keeps up
  double stall_seconds = 0;

  GenerationUpdate received;
  std::vector<double> token_times;
  std::unique_ptr<Sequence> sequence;  // while it is in the scheduler
  double stalled_until = kNever;
  int unread = 0;
};

struct StepRecord {
  int rows = 0;
  int decoding_rows = 0;
  int drafts = 0;
  int transfers = 0;  // pages to or from the lower tiers
  int pass_rows = 0;  // of the drafter, before it
  double pass_seconds = 0;
  double picture_seconds = 0;  // of its pieces, which `seconds` includes
  double seconds = 0;
  double quiet_seconds = 0;  // without noise or copies
  double plain_seconds = 0;  // of its decoding rows alone, without noise
  bool outlier = false;

  double limit_seconds() const { return std::max(0.1, 3 * plain_seconds); }
};

struct SimulationOptions {
  RunnerLimits limits{.pages = 200, .context = 4096, .step_tokens = 512, .vocabulary = 100};
  int slots = 8;
  Machine machine;
  uint32_t seed = 1;
  SpeculationOptions speculation;
  FakeOptions model;
  Machine drafter_machine;
  std::optional<ProjectorSpeed> projector;
  FakeDisk* disk = nullptr;  // it may outlive several simulations, as over restarts
};

// One model with its scheduler and its clients, as a DeviceSimulation sees it.
class SimulatedModel {
 public:
  virtual ~SimulatedModel() = default;

  virtual ModelScheduler& model_scheduler() = 0;

  // Sets its clock, and lets its clients act.
  virtual void advance_to(double now) = 0;

  // Runs a step, for which it must have work, and returns the time at which that ends.
  virtual double take_turn(double turn_seconds) = 0;

  // For a model with no work: when a client will next act, or kNever.
  virtual double next_event() const = 0;

  virtual bool audit() = 0;

  // Expects that each request that was not cancelled has finished with the output it has alone.
  virtual void check_outputs() const = 0;
};

// The real scheduler between scripted clients and a fake model, in simulated time.
class Simulation : public SimulatedModel {
 public:
  explicit Simulation(const SimulationOptions& options);

  Client& add(GenerationRequest request, double delay = 0);

  // Runs one step, or waits for the next event. Returns false once every client is done and all is
  // saved.
  bool step();
  void run();

  ModelScheduler& model_scheduler() override { return scheduler_; }
  void advance_to(double now) override;
  double take_turn(double turn_seconds) override;
  double next_event() const override;
  bool audit() override { return scheduler_.audit(); }
  void check_outputs() const override;

  double now() const { return now_; }
  const RunnerLimits& limits() const { return runner_.limits(); }
  FakeRunner& runner() { return runner_; }
  const FakeProjector& projector() const { return *projector_; }
  const Scheduler& scheduler() const { return scheduler_; }
  const std::deque<Client>& clients() const { return clients_; }
  const std::vector<StepRecord>& steps() const { return steps_; }

  Machine machine;

 private:
  void act(Client& client);
  double uniform();
  double transfer(std::span<const PageCopy> copies);
  void measure(const DraftPlan& plan);
  void measure(const StepPlan& plan);
  void deliver(Client& client);

  Machine drafter_machine_;
  double now_ = 0;
  std::unique_ptr<FakeProjector> projector_;
  std::unique_ptr<FakeStore> store_;
  FakeRunner runner_;
  Scheduler scheduler_;
  std::mt19937 random_;
  std::deque<Client> clients_;
  std::vector<Client*> arrived_;  // by sequence id
  std::vector<StepRecord> steps_;
};

// Runs to the end with an audit at each step, and expects of each request the output it has alone.
void finish_and_check(Simulation& simulation);

// Adds a request, and then does the same.
const Client& serve_alone(Simulation& simulation, GenerationRequest request);
int cached_of(Simulation& simulation, GenerationRequest request);

// The client's prompt, its reply, and some more tokens.
GenerationRequest next_turn(const Client& client, int more_tokens);

// A short request whose prompt parts from this one's after `shared` tokens.
GenerationRequest diverging(GenerationRequest request, Position shared, int variant = 1);

GenerationRequest of_tenant(GenerationRequest request, const std::string& tenant);

double longest_gap(const Client& client);  // between two of its tokens

}  // namespace ternd::test
