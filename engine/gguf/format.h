#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "engine/gguf/metadata.h"

// What the reader and the writer both know of GGUF.
namespace ternd::gguf {

static_assert(std::endian::native == std::endian::little, "values are copied as they lie");

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr uint32_t kNewestVersion = 3;
inline constexpr uint32_t kMaxDimensions = 4;

// The file's ids for value types follow the order of Value's scalars, but skip this id.
inline constexpr uint32_t kArrayTypeId = 9;
inline constexpr uint32_t kScalarTypes = std::variant_size_v<Value> / 2;

constexpr uint32_t scalar_type_id(size_t scalar_index) {
  return scalar_index < kArrayTypeId ? scalar_index : scalar_index + 1;
}

// The alignment of each tensor's data, in bytes. Throws an Error if the file asks for a bad one.
uint64_t data_alignment(const Metadata& metadata);

// Returns a name such as "IQ4_XS", also for types without kernels, or else "unknown (id 99)".
std::string tensor_type_name(uint32_t type_id);

// Throws the Error for a tensor whose type has no kernels.
[[noreturn]] void refuse_tensor_type(std::string_view tensor, uint32_t type_id);

}  // namespace ternd::gguf
