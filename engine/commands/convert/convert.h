#pragma once

// engine/commands/convert turns a Hugging Face folder into a GGUF file: config.json into keys
// (architecture.h), safetensors into tensors (tensor_plan.h), and the tokenizer (text_settings.h).
// purpose.h tells an embedder or a ranker from a model that generates.

#include <filesystem>
#include <functional>

#include "kernels/weight_format.h"

namespace ternd {

// Writes F16 or Q8_0 matrices, and holds a few megabytes of weights at a time. Throws an Error for
// a damaged or unsupported model, and then leaves `output` as it was. `on_progress` may be empty,
// and may throw to cancel.
void convert_model(const std::filesystem::path& folder, WeightType type,
                   const std::filesystem::path& output,
                   const std::function<void(double fraction)>& on_progress);

// Whether the checkpoint also holds a projector, which `convert_model` leaves out.
bool has_projector(const std::filesystem::path& folder);

// Writes that projector with F16 matrices, and otherwise behaves as `convert_model` does.
void convert_projector(const std::filesystem::path& folder, const std::filesystem::path& output,
                       const std::function<void(double fraction)>& on_progress);

}  // namespace ternd
