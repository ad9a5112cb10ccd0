#include "kernels/vulkan/shaders.h"

#include "kernels/backend.h"
#include "kernels/gpu/layout.h"
#include "kernels/gpu/work_plan.h"

namespace ternd::vulkan {
namespace {

static_assert(shader::kPanelRows == gpu::kPanelRows && shader::kSegment == gpu::kLongestBlock);
static_assert(shader::kPageTokens == kPageTokens && shader::kMaxTopLogprobs == kMaxTopLogprobs);
static_assert(shader::kStripTokens == turbo::kStripTokens &&
              turbo::kSinkTokens == turbo::kStripTokens);
static_assert(shader::kTileTokens == gpu::flash::kTileTokens &&
              shader::kFanOut == gpu::flash::kFanOut);
static_assert(shader::kDeltaHeadSize == kDeltaHeadSize &&
              shader::kStateStripColumns == kStateStripColumns);
static_assert(shader::kConvolutionTaps == kConvolutionTaps &&
              shader::kHistoriesPerBlock == StateLayout::kHistoriesPerBlock);

// The build compiles each shader to an initializer.
// clang-format off
constexpr uint32_t kAnglesCode[] =
#include "angles.inc"
;
constexpr uint32_t kAttendOpenlyCode[] =
#include "attend_openly.inc"
;
constexpr uint32_t kAttendSpansCode[] =
#include "attend_spans.inc"
;
constexpr uint32_t kChooseTokensCode[] =
#include "choose_tokens.inc"
;
constexpr uint32_t kConvolveRunsCode[] =
#include "convolve_runs.inc"
;
constexpr uint32_t kCooperativeProductCode[] =
#include "cooperative_product.inc"
;
constexpr uint32_t kDeltaAdvanceCode[] =
#include "delta_advance.inc"
;
constexpr uint32_t kDeltaConvolveCode[] =
#include "delta_convolve.inc"
;
constexpr uint32_t kDeltaNormaliseCode[] =
#include "delta_normalise.inc"
;
constexpr uint32_t kEmbedCode[] =
#include "embed.inc"
;
constexpr uint32_t kLayerNormCode[] =
#include "layer_norm.inc"
;
constexpr uint32_t kListedProductCode[] =
#include "listed_product.inc"
;
constexpr uint32_t kMapValuesCode[] =
#include "map_values.inc"
;
constexpr uint32_t kMergeSpansCode[] =
#include "merge_spans.inc"
;
constexpr uint32_t kMixExpertsCode[] =
#include "mix_experts.inc"
;
constexpr uint32_t kPrepareCode[] =
#include "prepare.inc"
;
constexpr uint32_t kRotateHeadsCode[] =
#include "rotate_heads.inc"
;
constexpr uint32_t kRouteCode[] =
#include "route.inc"
;
constexpr uint32_t kSelectRowsCode[] =
#include "select_rows.inc"
;
constexpr uint32_t kSortChoicesCode[] =
#include "sort_choices.inc"
;
constexpr uint32_t kStoreHeadsCode[] =
#include "store_heads.inc"
;
constexpr uint32_t kSumRowsCode[] =
#include "sum_rows.inc"
;
constexpr uint32_t kSummarizeLogitsCode[] =
#include "summarize_logits.inc"
;
constexpr uint32_t kTileProductCode[] =
#include "tile_product.inc"
;
constexpr uint32_t kVectorProductCode[] =
#include "vector_product.inc"
;
// clang-format on

}  // namespace

const Shader kAnglesShader{"angles", kAnglesCode};
const Shader kAttendOpenlyShader{"attend_openly", kAttendOpenlyCode};
const Shader kAttendSpansShader{"attend_spans", kAttendSpansCode};
const Shader kChooseTokensShader{"choose_tokens", kChooseTokensCode};
const Shader kConvolveRunsShader{"convolve_runs", kConvolveRunsCode};
const Shader kCooperativeProductShader{"cooperative_product", kCooperativeProductCode};
const Shader kDeltaAdvanceShader{"delta_advance", kDeltaAdvanceCode};
const Shader kDeltaConvolveShader{"delta_convolve", kDeltaConvolveCode};
const Shader kDeltaNormaliseShader{"delta_normalise", kDeltaNormaliseCode};
const Shader kEmbedShader{"embed", kEmbedCode};
const Shader kLayerNormShader{"layer_norm", kLayerNormCode};
const Shader kListedProductShader{"listed_product", kListedProductCode};
const Shader kMapValuesShader{"map_values", kMapValuesCode};
const Shader kMergeSpansShader{"merge_spans", kMergeSpansCode};
const Shader kMixExpertsShader{"mix_experts", kMixExpertsCode};
const Shader kPrepareShader{"prepare", kPrepareCode};
const Shader kRotateHeadsShader{"rotate_heads", kRotateHeadsCode};
const Shader kRouteShader{"route", kRouteCode};
const Shader kSelectRowsShader{"select_rows", kSelectRowsCode};
const Shader kSortChoicesShader{"sort_choices", kSortChoicesCode};
const Shader kStoreHeadsShader{"store_heads", kStoreHeadsCode};
const Shader kSumRowsShader{"sum_rows", kSumRowsCode};
const Shader kSummarizeLogitsShader{"summarize_logits", kSummarizeLogitsCode};
const Shader kTileProductShader{"tile_product", kTileProductCode};
const Shader kVectorProductShader{"vector_product", kVectorProductCode};

}  // namespace ternd::vulkan
