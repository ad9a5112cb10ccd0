#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/load/device_choice.h"
#include "engine/load/loader.h"

// Values for LoadOptions::devices.
namespace ternd::test {

inline const DeviceInfo kTestGpu{.step_tokens = 512};

inline std::vector<OpenDevice> on_cpu(const CpuOptions& options = {.threads = 1}) {
  return {{cpu_device().info, open_device(cpu_device(), options)}};
}

// Any back end can stand in for a GPU.
inline std::vector<OpenDevice> on_gpu(const std::shared_ptr<Backend>& gpu,
                                      const DeviceInfo& info = kTestGpu) {
  return {{info, gpu}, on_cpu().front()};
}

// `open` gives the back end of each card, counted in the order in which they run.
using OpenCard = std::function<std::shared_ptr<Backend>(int card)>;

inline std::vector<OpenDevice> on_cards(const OpenCard& open, const std::vector<double>& shares) {
  const int last = static_cast<int>(shares.size()) - 1;
  std::vector<OpenDevice> devices{{.info = kTestGpu, .backend = open(last), .share = shares[last]}};
  for (int card = 0; card < last; ++card) {
    devices.push_back({.info = kTestGpu, .backend = open(card), .share = shares[card]});
  }
  devices.push_back(on_cpu().front());
  return devices;
}

inline std::shared_ptr<Backend> open_stand_in(int /*card*/) { return on_cpu().front().backend; }

// A tiny model's steps would otherwise be too small to be worth cutting into chunks.
inline void cut_every_step(const LoadedModel& model) {
  dynamic_cast<ModelRunner&>(*model.runner).set_pass_costs({.dense_bytes = 1, .token_bytes = 0.03});
}

}  // namespace ternd::test
