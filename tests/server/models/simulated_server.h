#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "server/models/model_table.h"

namespace ternd::test {

struct SimulatedModel {
  std::string name;
  int64_t bytes = 1;
  ModelOffer offer{.is_on_demand = true};
  int revision = 0;
  double load_seconds = 1;
  bool is_damaged = false;
  const char* device = "cuda:0";
};

struct SimulatedReply {
  std::string model;
  int revision = 0;
  double asked_at = 0;
  double admitted_at = 0;
  std::string failure;

  double wait() const { return admitted_at - asked_at; }
};

// The real ModelTable and its policy, with loads and requests that take simulated time. It fails
// the test if a model is unloaded under a request, or if a GPU's memory is overdrawn.
class SimulatedServer {
 public:
  explicit SimulatedServer(int64_t capacity) : capacity_(capacity) {}

  void configure(const std::vector<SimulatedModel>& models, bool is_sole = false);
  void at(double time, std::function<void()> event) { events_.emplace(time, std::move(event)); }

  // One request, which holds its model for `seconds` and then calls `after`.
  void ask(const std::string& model, double seconds, std::function<void()> after = {});

  // A client that sends one request after another, until the time `end`.
  void keep_asking(const std::string& model, double seconds, double pause, double end);

  void run_until(double end);

  double now() const { return now_; }
  ModelInfo info(const std::string& model) const;
  int open_requests() const { return static_cast<int>(claims_.size()); }
  bool is_ready() const { return table_.is_ready(); }

  int64_t free_ram = 0;
  std::vector<SimulatedReply> replies;  // in the order of their admission
  std::map<std::string, int> loads;     // attempts

 private:
  void begin(ModelTable::Job job);

  const int64_t capacity_;
  ModelTable table_{[this] { return free_ram; }};
  double now_ = 0;
  double review_at_ = 0;
  int64_t gpu_bytes_ = 0;
  std::map<int, SimulatedModel> revisions_;
  std::multimap<double, std::function<void()>> events_;
  std::list<ModelTable::Claim> claims_;
};

}  // namespace ternd::test
