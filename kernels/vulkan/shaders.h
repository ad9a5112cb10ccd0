#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "kernels/check.h"
#include "kernels/vulkan/shaders/parameters.h"

namespace ternd::vulkan {

using shader::Address;

// The room for push constants that every card has.
inline constexpr uint32_t kMostParameterBytes = 128;

// A file of shaders/, as SPIR-V.
struct Shader {
  std::string_view name;
  std::span<const uint32_t> code;
};

extern const Shader kAnglesShader;
extern const Shader kAttendOpenlyShader;
extern const Shader kAttendSpansShader;
extern const Shader kChooseTokensShader;
extern const Shader kConvolveRunsShader;
extern const Shader kCooperativeProductShader;
extern const Shader kDeltaAdvanceShader;
extern const Shader kDeltaConvolveShader;
extern const Shader kDeltaNormaliseShader;
extern const Shader kEmbedShader;
extern const Shader kLayerNormShader;
extern const Shader kListedProductShader;
extern const Shader kMapValuesShader;
extern const Shader kMergeSpansShader;
extern const Shader kMixExpertsShader;
extern const Shader kPrepareShader;
extern const Shader kRotateHeadsShader;
extern const Shader kRouteShader;
extern const Shader kSelectRowsShader;
extern const Shader kSortChoicesShader;
extern const Shader kStoreHeadsShader;
extern const Shader kSumRowsShader;
extern const Shader kSummarizeLogitsShader;
extern const Shader kTileProductShader;
extern const Shader kVectorProductShader;

// What a pipeline is made from. Its constants go by their ids, of which the first is always the
// number of threads in a group.
struct Variant {
  Variant(const Shader& of, int threads, std::initializer_list<int> others = {}) : shader(&of) {
    add({threads}).add(others);
  }

  Variant& add(std::initializer_list<int> more) {
    TERND_CHECK(count + more.size() <= constants.size());
    std::ranges::copy(more, constants.begin() + count);
    count += static_cast<int>(more.size());
    return *this;
  }

  int threads() const { return constants[0]; }

  bool operator==(const Variant&) const = default;

  const Shader* shader;
  std::array<int32_t, 24> constants{};
  int count = 0;
  int lanes = 0;                    // the subgroup size that it asks for, or 0
  bool has_full_subgroups = false;  // its threads work together by their lanes
};

}  // namespace ternd::vulkan
