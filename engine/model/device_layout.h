#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "kernels/backend.h"

namespace ternd {

// A model's devices, by number. The main one has the output head and any drafter. If it is a GPU,
// any other GPUs follow it, and the CPU is the last. One that the model does not use may be null.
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
  // If not 0, the routed experts are in RAM, and come to the device through a cache of this size.
  int64_t expert_cache_bytes = 0;

  int end_layer() const { return first_layer + layers; }
};

// Such tensors are on the first stage's device.
bool makes_layer_inputs(TensorRole role);

// How a model is spread over its devices.
struct DeviceLayout {
  static DeviceLayout on_one_device(int layers, int step_tokens) {
    return {.step_tokens = step_tokens, .stages = {{.layers = layers}}};
  }

  int step_tokens = 0;  // in the largest step
  int devices = 1;
  // In the order in which they run: the CPU's, the other GPUs', and the main device's. An encoder
  // has one, on any device.
  std::vector<Stage> stages;
  int embedding_stage = 0;  // the one whose device has the embedding
  // The first stage has a copy of it, so that its GPU need not wait for the last one.
  bool copies_embedding = false;

  int stage_of(int layer) const;
  int device_of(const TensorSpec& tensor) const;
  int first_embedding_stage() const { return copies_embedding ? 0 : embedding_stage; }
  bool caches_experts() const;

  // The model's, and any copy of the embedding, which counts as a tensor of layer 0.
  std::vector<TensorSpec> tensors_of(const ModelSpec& model) const;

  // So many of the first layers, or at least their experts, are left to the CPU beside a GPU.
  int cpu_layers() const;
  int cpu_expert_layers() const;
  bool is_split() const { return cpu_expert_layers() > 0; }

  // The stages but for the CPU's beside a GPU.
  std::span<const Stage> card_stages() const {
    return std::span(stages).subspan(cpu_layers() > 0 ? 1 : 0);
  }

  // Whether the stages work at once. The CPU computes on the thread that feeds the GPUs, and an
  // expert cache makes that thread wait in every layer.
  bool is_pipelined() const { return stages.size() > 1 && !is_split() && !caches_experts(); }
};

// What a split leaves on the CPU, such as "the experts of 12 layers".
std::string describe_cpu_share(const DeviceLayout& layout);

// Such as "20 layers on cuda:0, 12 on cuda:1". `names` has one for each device.
std::string describe_cards(const DeviceLayout& layout, std::span<const std::string> names);

}  // namespace ternd
