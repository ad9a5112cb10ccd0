#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/architectures/tensor_spec.h"
#include "kernels/backend.h"

namespace ternd {

// A model's devices, by number. The main one has the output head and any drafter.
using Backends = std::vector<std::shared_ptr<Backend>>;
inline constexpr int kMainDevice = 0;

// Consecutive layers that run on one device, which also holds their part of every page.
struct Stage {
  int device = kMainDevice;
  int first_layer = 0;
  int layers = 0;  // may be 0 in the last stage, which then has only the output head
  // The routed experts of the stage's first `remote_expert_layers` layers are on another device.
  int expert_device = kMainDevice;
  int remote_expert_layers = 0;

  int end_layer() const { return first_layer + layers; }
};

// How a model is spread over its devices.
struct DeviceLayout {
  static DeviceLayout on_one_device(int layers, int step_tokens) {
    return {.step_tokens = step_tokens, .stages = {{.layers = layers}}};
  }

  int step_tokens = 0;  // in the largest step
  int devices = 1;
  // In the order in which they run. The last is on the main device, unless it is an encoder's.
  std::vector<Stage> stages;
  int embedding_stage = 0;  // the one whose device has the embedding

  int stage_of(int layer) const;
  int device_of(const TensorSpec& tensor) const;

  // So many of the first layers, or at least their experts, are not on the main device.
  int cpu_layers() const { return stages.back().first_layer; }
  int cpu_expert_layers() const { return cpu_layers() + stages.back().remote_expert_layers; }
  bool is_split() const { return cpu_expert_layers() > 0; }
};

// What a split leaves on the CPU, such as "the experts of 12 layers".
std::string describe_cpu_share(const DeviceLayout& layout);

}  // namespace ternd
