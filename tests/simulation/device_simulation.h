#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "engine/scheduler/turn_policy.h"
#include "tests/simulation/simulation.h"

namespace ternd::test {

// The real TurnPolicy over several simulated models on one clock, driven as by an EngineThread.
class DeviceSimulation {
 public:
  DeviceSimulation(std::initializer_list<SimulatedModel*> models);

  void load(SimulatedModel& model);
  void unload(SimulatedModel& model);

  // Runs and audits one turn, or waits for the next event, but not past `until`. Returns false if
  // there is none.
  bool step(double until = kNever);
  void run_until(double time);

  // Runs to the end, and expects of each request the output it has alone.
  void finish_and_check();

  double now() const { return now_; }
  double seconds_of(SimulatedModel& model) { return seconds_[&model]; }

  // A model's time is attributed to its tenants in proportion to the tokens served to them.
  double seconds_of(const std::string& tenant);

 private:
  TurnPolicy turns_;
  std::vector<SimulatedModel*> models_;
  std::map<SimulatedModel*, double> seconds_;
  double now_ = 0;
};

template <typename Request>
Request owned(Request request, const char* tenant, double weight = 1, const char* user = "") {
  request.owner = {.tenant = tenant, .weight = weight, .user = user};
  return request;
}

}  // namespace ternd::test
