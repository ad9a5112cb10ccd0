#pragma once

#include <vector>

#include "engine/scheduler/model_scheduler.h"
#include "engine/sequence/step_budget.h"

namespace ternd {

struct Turn {
  ModelScheduler* model = nullptr;  // null if none has work
  // How long the step may take without holding up a stream. It is 0 for a step out of turn, which
  // has only a token for each of the model's streams.
  double seconds = kUnlimitedTurn;
};

// Decides which model takes the next step. Like the schedulers, it has no clock, thread or tensor.
//
// A tenant's weight is divided equally among the models on which it has work. A model gets time in
// proportion to the sum of its tenants' parts, and its scheduler shares that time by those parts.
// A model with streams also gets a step out of turn whenever they would otherwise wait too long.
class TurnPolicy {
 public:
  void add(ModelScheduler& model);
  void remove(const ModelScheduler& model);  // does nothing if it has been removed already

  Turn next();

  // Takes the time of the turn that `next` gave. No model may be added or removed between the two.
  void record(double seconds);

 private:
  struct Entry {
    ModelScheduler* model = nullptr;
    double weight = 1;
    double debt = 0;    // the seconds that it has had beyond its share
    double waited = 0;  // the seconds that other models have taken since its last step
    StepNeeds needs;
  };

  void divide_weights();
  Entry& settle_debts();
  void measure_round();
  double slack_for(const Entry& entry) const;
  double least_turn(const Entry& entry) const;

  std::vector<Entry> entries_;
  int steps_out_of_turn_ = 0;  // since the last that was not

  // The rest describes the present turn.
  std::vector<Entry*> busy_;       // the models that have work
  std::vector<Entry*> streaming_;  // those with streams, the longest waiting first
  Entry* chosen_ = nullptr;
  double step_limit_ = 0;
  double round_seconds_ = 0;  // aimed at, from one of a stream's tokens to the next
};

}  // namespace ternd
