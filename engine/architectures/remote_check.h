#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace ternd {

// A GGUF file, or one part of a split one, that is costly to read.
struct RemotePart {
  std::string name;
  int64_t size_bytes = 0;
  std::function<std::string(int64_t begin, int64_t end)> read;  // exactly those bytes, or throws
};

// Reads little more than the parts' headers. Throws an Error that names a fault in one, or a tensor
// type, architecture or rotation that is not supported. The parts are in order.
void check_remote_model(std::span<const RemotePart> parts);

}  // namespace ternd
