#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/gguf/file.h"
#include "engine/model/device_layout.h"
#include "kernels/backend.h"

namespace ternd {

class ExpertCache;

// A tensor on its device: a matrix or a vector of values, with its bias if it has one.
struct Weight {
  Matrix matrix;
  std::optional<Buffer> bias;
  Buffer values;
  float epsilon = 0;  // if the values are a norm's weights

  Norm norm() const { return {values, epsilon}; }
  LayerNorm layer_norm() const { return {values, *bias, epsilon}; }
  Product into(Rows output) const { return {matrix, output, bias, false}; }
  Product added_to(Rows output) const { return {matrix, output, bias, true}; }
};

// The tensors of one layer, or those outside the layers. Roles that it does not have are empty.
struct WeightsByRole {
  Weight& operator[](TensorRole role) { return weights[static_cast<int>(role)]; }
  const Weight& operator[](TensorRole role) const { return weights[static_cast<int>(role)]; }

  std::array<Weight, kRoleCount> weights;
  std::optional<Norm> remote_norm;  // a copy of the experts' norm, if they are on another device
  ExpertCache* expert_cache = nullptr;  // if set, it has the rows of the experts' matrices
  float layer_scale = 1;
};

// Where files store one thing in several ways, it has one role here. A fused tensor is cut in two,
// a shared expert is its layer's dense network, and kOutput is the embedding if the file has none.
// A norm's weights include any constant factor that follows the norm.
struct Weights {
  WeightsByRole outer;
  std::vector<WeightsByRole> layers;
  std::vector<float> rope_frequencies;
  std::vector<float> window_rope_frequencies;  // if the model has a `window_rope`
  // The layers point to these, so whatever runs the layers must keep them.
  std::vector<std::shared_ptr<ExpertCache>> expert_caches;
};

// Moves the tensors that `model` lists to their devices, and releases the file's pages as it goes,
// so weights are never in memory twice. An MTP head is given its `trunk`, whose outer tensors it
// shares unless it has its own. Throws an Error for a tensor that is missing, left over, misshapen
// or not finite.
Weights load_weights(const gguf::File& file, const ModelSpec& model, const Backends& backends,
                     const DeviceLayout& layout,
                     const std::function<void(double fraction)>& on_progress,
                     const Weights* trunk = nullptr);

}  // namespace ternd
