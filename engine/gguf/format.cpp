#include "engine/gguf/format.h"

#include <utility>

#include "engine/error.h"
#include "kernels/weight_format.h"

namespace ternd::gguf {
namespace {

constexpr int64_t kDefaultAlignment = 32;
constexpr int64_t kMinAlignment = 8;
constexpr int64_t kMaxAlignment = 1 << 30;

constexpr std::pair<uint32_t, std::string_view> kTypesWithoutKernels[] = {
    {9, "Q8_1"},    {15, "Q8_K"},     {16, "IQ2_XXS"},  {17, "IQ2_XS"},   {18, "IQ3_XXS"},
    {19, "IQ1_S"},  {20, "IQ4_NL"},   {21, "IQ3_S"},    {22, "IQ2_S"},    {23, "IQ4_XS"},
    {24, "I8"},     {25, "I16"},      {26, "I32"},      {27, "I64"},      {28, "F64"},
    {29, "IQ1_M"},  {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {34, "TQ1_0"},
    {35, "TQ2_0"},  {39, "MXFP4"},    {40, "NVFP4"},    {41, "Q1_0"},     {42, "Q2_0"},
    {142, "PQ2_0"}, {143, "PTQ1_0"},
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

}  // namespace ternd::gguf
