#include "tests/simulation/device_simulation.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace ternd::test {

DeviceSimulation::DeviceSimulation(std::initializer_list<SimulatedModel*> models) {
  for (SimulatedModel* model : models) load(*model);
}

void DeviceSimulation::load(SimulatedModel& model) {
  model.advance_to(now_);
  models_.push_back(&model);
  turns_.add(model.model_scheduler());
}

void DeviceSimulation::unload(SimulatedModel& model) {
  std::erase(models_, &model);
  turns_.remove(model.model_scheduler());
}

bool DeviceSimulation::step(double until) {
  for (SimulatedModel* model : models_) model->advance_to(now_);
  const Turn turn = turns_.next();
  if (turn.model == nullptr) {
    for (const SimulatedModel* model : models_) until = std::min(until, model->next_event());
    if (until == kNever) return false;
    now_ = until;
    return true;
  }
  SimulatedModel* model = *std::ranges::find(
      models_, turn.model, [](SimulatedModel* each) { return &each->model_scheduler(); });
  const double ended_at = model->take_turn(turn.seconds);
  turns_.record(ended_at - now_);
  seconds_[model] += ended_at - now_;
  now_ = ended_at;
  EXPECT_TRUE(model->audit());
  return true;
}

void DeviceSimulation::run_until(double time) {
  while (now_ < time) step(time);
  for (SimulatedModel* model : models_) model->advance_to(now_);
}

void DeviceSimulation::finish_and_check() {
  while (step()) {
  }
  for (const SimulatedModel* model : models_) model->check_outputs();
}

double DeviceSimulation::seconds_of(const std::string& tenant) {
  double seconds = 0;
  for (SimulatedModel* model : models_) {
    EngineStats stats;
    model->model_scheduler().report(stats);
    double own = 0;
    double all = 0;
    for (const TenantStats& each : stats.tenants) {
      all += static_cast<double>(each.served_tokens);
      if (each.name == tenant) own = static_cast<double>(each.served_tokens);
    }
    if (own > 0) seconds += seconds_[model] * own / all;
  }
  return seconds;
}

}  // namespace ternd::test
