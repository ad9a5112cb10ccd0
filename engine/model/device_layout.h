#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/architectures/model_spec.h"
#include "kernels/backend.h"

namespace ternd {

// Products are at full speed well below these.
inline constexpr int kCpuStepTokens = 256;
inline constexpr int kGpuStepTokens = 512;

struct Devices {
  std::shared_ptr<Backend> main;  // has the output head, and any drafter
  std::shared_ptr<Backend> cpu;   // beside a GPU, if that leaves it any weights
};

// How a model is spread over its Devices.
struct DeviceLayout {
  int step_tokens = kCpuStepTokens;
  int cpu_layers = 0;         // the first layers, with their part of every page
  int cpu_expert_layers = 0;  // the first layers again, but only their routed experts
  bool cpu_embedding = false;

  bool is_split() const { return cpu_layers > 0 || cpu_expert_layers > 0; }
  bool has_experts_apart() const { return cpu_expert_layers > cpu_layers; }
  bool leaves_on_cpu(std::string_view tensor) const;

  // For a drafter.
  DeviceLayout unsplit() const { return {.step_tokens = step_tokens}; }

  // Each device's layers, as a model of their own.
  ModelConfig cpu_part(const ModelConfig& config) const;
  ModelConfig main_part(const ModelConfig& config) const;
};

// What a split leaves on the CPU, such as "the experts of 12 layers".
std::string describe_cpu_share(const DeviceLayout& layout);

}  // namespace ternd
