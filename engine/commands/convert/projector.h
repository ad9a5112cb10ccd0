#pragma once

#include <filesystem>
#include <vector>

#include "engine/commands/convert/json.h"
#include "engine/commands/convert/tensor_plan.h"
#include "engine/gguf/metadata.h"

// SmolVLM's checkpoint holds a text model and a projector, which become a file each.
namespace ternd::convert {

// Each `config` is the whole of config.json.
bool describes_projector(const Json& config);

// Sets the projector's keys, and plans its tensors with F16 matrices. Throws an Error for a setting
// that it cannot follow, and for a tensor that is missing, left over or misshapen.
std::vector<PlannedTensor> plan_projector_file(const std::filesystem::path& folder,
                                               const Json& config, const Checkpoint& checkpoint,
                                               gguf::Metadata& metadata);

}  // namespace ternd::convert
