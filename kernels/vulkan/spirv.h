#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ternd::vulkan {

// Turns a shader as glslc compiled it into the one that a driver gets:
//
// - Every float operation is marked as exact, as -ffp-contract=off does for C++. Shaders that must
//   give the same bits then cannot be optimised apart.
// - NVIDIA's cooperative matrices become Khronos's, which Debian 12's glslc cannot write. Each
//   matrix type must have one part in the shader's products, and all must be signed integers.
std::vector<uint32_t> adapt_shader(std::span<const uint32_t> code);

}  // namespace ternd::vulkan
