#pragma once

#include <filesystem>
#include <functional>

#include "kernels/weight_format.h"

namespace ternd {

// Turns a Hugging Face folder into a GGUF file with F16 or Q8_0 matrices, holding a few megabytes
// of weights at a time. Throws an Error for a damaged or unsupported model, and then leaves
// `output` as it was. `on_progress` may be empty, and may throw to cancel.
void convert_model(const std::filesystem::path& folder, WeightType type,
                   const std::filesystem::path& output,
                   const std::function<void(double fraction)>& on_progress);

}  // namespace ternd
