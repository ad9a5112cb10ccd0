#include "engine/gguf/format.h"

#include <utility>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "kernels/weight_format.h"

namespace ternd::gguf {
namespace {

constexpr int64_t kDefaultAlignment = 32;
constexpr int64_t kMinAlignment = 8;
constexpr int64_t kMaxAlignment = 1 << 30;

constexpr std::pair<uint32_t, std::string_view> kTypesWithoutKernels[] = {
    {9, "Q8_1"}, {15, "Q8_K"},     {24, "I8"},       {25, "I16"},      {26, "I32"},   {27, "I64"},
    {28, "F64"}, {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {40, "NVFP4"},
};

}  // namespace

uint64_t data_alignment(const Metadata& metadata) {
  const int64_t bytes = metadata.integer("general.alignment").value_or(kDefaultAlignment);
  if (bytes < kMinAlignment || bytes > kMaxAlignment || !std::has_single_bit<uint64_t>(bytes)) {
    fail("general.alignment is {}, not a power of two from {} to {}", bytes, kMinAlignment,
         kMaxAlignment);
  }
  return bytes;
}

std::string tensor_type_name(uint32_t type_id) {
  if (const WeightFormat* format = find_weight_format(type_id)) return std::string(format->name);
  for (const auto& [id, name] : kTypesWithoutKernels) {
    if (id == type_id) return std::string(name);
  }
  return fmt::format("unknown (id {})", type_id);
}

void refuse_tensor_type(std::string_view tensor, uint32_t type_id) {
  std::string supported;
  for (const WeightFormat& format : kWeightFormats) {
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", format.name);
  }
  fail("tensor {} has type {}, which is not supported; the supported types are {}", quote(tensor),
       tensor_type_name(type_id), supported);
}

}  // namespace ternd::gguf
