#pragma once

#include <cstddef>
#include <vector>

#include "engine/gguf/writer.h"
#include "tests/support/tiny_model.h"

namespace ternd::test {

struct TinyTensors {
  std::vector<gguf::TensorDeclaration> declarations;
  std::vector<std::byte> data;                     // of all of them, without padding
  std::vector<gguf::TensorDeclaration> rotatable;  // the embedding first; none of an MTP block
};

TinyTensors make_tiny_tensors(const TinyModel& model);

}  // namespace ternd::test
