#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/commands/convert/architecture.h"
#include "engine/commands/convert/safetensors.h"
#include "engine/gguf/writer.h"

namespace ternd::convert {

// How one tensor of the checkpoint becomes one of the GGUF file.
struct PlannedTensor {
  std::string source_name;
  const SourceTensor* source;
  gguf::TensorDeclaration target;
  int64_t head_rows = 0;  // if set, the two halves of each run of this many rows are interleaved
  std::vector<int64_t> picked_rows;  // of the source; empty for all of them

  int64_t rows() const;  // that are written
  int64_t source_row_bytes() const;
};

bool is_projector_tensor(std::string_view name);  // by its name in a checkpoint

// Vectors and small matrices stay F32, and a matrix whose rows are not whole blocks of `type`
// becomes F16. Throws an Error for a tensor that is missing, left over, or of another shape than
// config.json implies.
std::vector<PlannedTensor> plan_tensors(const SourceModel& model, const Checkpoint& checkpoint,
                                        WeightType type);

}  // namespace ternd::convert
