#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ternd {

// What a tensor does in a model. tensor_spec.cpp gives the names that files have for each.
// clang-format off
enum class TensorRole {
  kEmbedding, kRopeDivisors, kOutputNorm, kOutput, kMixerNorm,
  // Attention. Files have a gate only as kQueryAndGate, whose rows alternate head by head.
  kQuery, kAttentionGate, kQueryAndGate, kKey, kValue, kAttentionOutput, kQueryNorm, kKeyNorm,
  // Gated DeltaNet.
  kDeltaMixed, kDeltaGate, kDeltaAlpha, kDeltaBeta, kConvolution, kDecayBiases, kDecayRates,
  kDeltaNorm, kDeltaOutput,
  // The feed-forward part: its norm, a dense network, routed experts, and their shared expert.
  kFeedForwardNorm, kGate, kUp, kDown,
  kRouter, kExpertsGate, kExpertsUp, kExpertsGateAndUp, kExpertsDown,
  kSharedRouter, kSharedGate, kSharedUp, kSharedDown,
  // What an MTP head has beside its layer.
  kMtpEmbeddingNorm, kMtpHiddenNorm, kMtpProjection, kMtpEmbedding, kMtpOutputNorm, kMtpOutput,
  // An encoder's tables and norms, and a ranker's head.
  kPositions, kTokenTypes, kEmbeddingNorm, kAttentionOutputNorm, kLayerOutputNorm, kPooler, kScores,
  // What a DFlash drafter has beside its layers' usual tensors.
  kContextProjection, kContextNorm, kMixerTaps, kMixerTapOffsets, kFeedForwardTaps,
  kFeedForwardTapOffsets, kSelector, kPredecessors, kSuccessors, kConfidence,
  // Attention's sinks, the norms of what a layer's halves add, and a factor for its whole result.
  kSinks, kMixerPostNorm, kFeedForwardPostNorm, kLayerScale,
  // Experts that have norms of their own, beside a dense network.
  kRouterNorm, kExpertsNorm, kExpertScales, kDensePostNorm, kExpertsPostNorm,
  // Per-layer inputs: how they are made, and how a layer takes its own in.
  kLayerInputTable, kLayerInputProjection, kLayerInputNorm,
  kLayerInputGate, kLayerInputOutput, kLayerInputPostNorm,
  kEnd
};
// clang-format on
inline constexpr int kRoleCount = static_cast<int>(TensorRole::kEnd);

enum class TensorKind {
  kProjection,   // a large matrix, which files quantize and may rotate
  kExperts,      // a projection for each routed expert
  kTable,        // any other large matrix, such as the embedding
  kSmallMatrix,  // a router or a gate, which files keep in floating point
  kVector,       // values that no product multiplies, such as a norm's weights
};

struct RoleInfo {
  TensorRole role;
  TensorKind kind;
  std::string_view gguf_name;  // "{}" stands for the layer's number
  std::string_view hf_name;    // in a Hugging Face checkpoint; empty if `convert` reads none
  bool may_have_bias = false;
};

const RoleInfo& role_info(TensorRole role);

// The name that most families give the tensor.
std::string gguf_name(TensorRole role, int block = 0);

// The role that usually has this GGUF name, or null.
const RoleInfo* find_role(std::string_view name);

// The N of a name that starts with "blk.N.".
std::optional<int> block_of_tensor(std::string_view name);

inline constexpr int kNoLayer = -1;

struct TensorSpec {
  TensorRole role = TensorRole::kEmbedding;
  int layer = kNoLayer;        // an index into ModelSpec::layers
  bool is_bias = false;        // of the matrix that has this role
  std::vector<int64_t> shape;  // [size], [columns, rows] or [columns, rows, experts]
  std::string gguf_name;
  std::string hf_name;

  TensorKind kind() const { return is_bias ? TensorKind::kVector : role_info(role).kind; }
  int64_t elements() const;
};

// The bias that goes with a matrix, with each expert of one, or with a LayerNorm's weights.
TensorSpec bias_of(const TensorSpec& weights);

}  // namespace ternd
