#pragma once

#include <deque>
#include <memory>
#include <random>
#include <vector>

#include "engine/scheduler/embedding_job.h"
#include "engine/scheduler/encoder_scheduler.h"
#include "tests/simulation/fake_encoder.h"
#include "tests/simulation/simulation.h"

namespace ternd::test {

// How long one layer takes, in seconds.
struct EncoderMachine {
  double read_weights = 5e-4;
  double per_row = 5e-5;
  double per_attended_pair = 2e-8;
  double noise = 0;  // as in Machine
};

struct EmbeddingClient {
  EmbeddingRequest request;
  double arrives_at = 0;
  double cancels_at = kNever;

  GenerationUpdate received;
  double finished_at = kNever;
  std::unique_ptr<EmbeddingJob> job;  // while it is in the scheduler
};

struct EncoderStepRecord {
  int inputs = 0;
  int layers = 0;
  double seconds = 0;
};

// The real EncoderScheduler between scripted clients and a fake encoder, for a DeviceSimulation.
class EncoderSimulation : public SimulatedModel {
 public:
  explicit EncoderSimulation(const EncoderMachine& machine = {}, uint32_t seed = 1);

  EmbeddingClient& add(EmbeddingRequest request, double delay = 0);

  ModelScheduler& model_scheduler() override { return scheduler_; }
  void advance_to(double now) override;
  double take_turn(double turn_seconds) override;
  double next_event() const override;
  bool audit() override { return scheduler_.fair_share().audit(); }
  void check_outputs() const override;

  const std::vector<EncoderStepRecord>& steps() const { return steps_; }

 private:
  void measure(const EncoderStep& step);
  void finish(EmbeddingClient& client);

  EncoderMachine machine_;
  FakeEncoder encoder_;
  EncoderScheduler scheduler_{kEncoderLimits};
  std::mt19937 random_;
  double now_ = 0;
  SequenceId next_id_ = 1;
  std::deque<EmbeddingClient> clients_;  // by request id
  std::vector<EncoderStepRecord> steps_;
};

}  // namespace ternd::test
