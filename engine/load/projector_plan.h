#pragma once

#include <cstdint>
#include <optional>

#include "engine/architectures/model_spec.h"
#include "engine/gguf/file.h"
#include "engine/vision/picture_format.h"

namespace ternd {

struct ProjectorOptions {
  const gguf::File* file = nullptr;
  bool is_optional = false;    // nobody asked for it, so it may not keep its model from starting
  std::optional<bool> on_gpu;  // if unset, it goes where there is room
  std::optional<int> least_tokens;  // these two are of a picture
  std::optional<int> most_tokens;
};

// A projector is whole on one device.
struct ProjectorPlan {
  PictureFormat format;
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  int device = 0;
};

// Checks the projector's keys and shapes, and leaves it on the main device. Throws an Error for one
// that is damaged or unsupported.
ProjectorPlan plan_projector(const ProjectorOptions& options);

// Throws an Error if the projector was not made for this model, whose file this is.
void check_projector_suits(const PictureFormat& format, const gguf::File& file,
                           const ModelSpec& model);

}  // namespace ternd
