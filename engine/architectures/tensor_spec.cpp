#include "engine/architectures/tensor_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <numeric>

#include "kernels/check.h"

namespace ternd {
namespace {

using enum TensorRole;
using enum TensorKind;

constexpr bool kBias = true;

// Hugging Face's names of a layer's tensors all start with "model.layers.N.", which is left out.
// An encoder's differ throughout, and are in bert.cpp.
constexpr RoleInfo kRoles[] = {
    {kEmbedding, kTable, "token_embd.weight", "model.embed_tokens.weight"},
    {kRopeDivisors, kVector, "rope_freqs.weight"},
    {kOutputNorm, kVector, "output_norm.weight", "model.norm.weight"},
    {kOutput, kProjection, "output.weight", "lm_head.weight", kBias},
    {kMixerNorm, kVector, "blk.{}.attn_norm.weight", "input_layernorm.weight"},
    {kFeedForwardNorm, kVector, "blk.{}.ffn_norm.weight", "post_attention_layernorm.weight"},
    {kQuery, kProjection, "blk.{}.attn_q.weight", "self_attn.q_proj.weight", kBias},
    {kQueryAndGate, kProjection, "blk.{}.attn_q.weight"},
    {kKey, kProjection, "blk.{}.attn_k.weight", "self_attn.k_proj.weight", kBias},
    {kValue, kProjection, "blk.{}.attn_v.weight", "self_attn.v_proj.weight", kBias},
    {kAttentionOutput, kProjection, "blk.{}.attn_output.weight", "self_attn.o_proj.weight", kBias},
    {kQueryNorm, kVector, "blk.{}.attn_q_norm.weight", "self_attn.q_norm.weight"},
    {kKeyNorm, kVector, "blk.{}.attn_k_norm.weight", "self_attn.k_norm.weight"},
    {kDeltaMixed, kProjection, "blk.{}.attn_qkv.weight", "", kBias},
    {kDeltaGate, kProjection, "blk.{}.attn_gate.weight", "", kBias},
    {kDeltaAlpha, kSmallMatrix, "blk.{}.ssm_alpha.weight", "", kBias},
    {kDeltaBeta, kSmallMatrix, "blk.{}.ssm_beta.weight", "", kBias},
    {kConvolution, kVector, "blk.{}.ssm_conv1d.weight"},
    {kDecayRates, kVector, "blk.{}.ssm_a"},
    {kDecayBiases, kVector, "blk.{}.ssm_dt.bias"},
    {kDeltaNorm, kVector, "blk.{}.ssm_norm.weight"},
    {kDeltaOutput, kProjection, "blk.{}.ssm_out.weight", "", kBias},
    {kGate, kProjection, "blk.{}.ffn_gate.weight", "mlp.gate_proj.weight"},
    {kUp, kProjection, "blk.{}.ffn_up.weight", "mlp.up_proj.weight"},
    {kDown, kProjection, "blk.{}.ffn_down.weight", "mlp.down_proj.weight", kBias},
    {kRouter, kSmallMatrix, "blk.{}.ffn_gate_inp.weight", "", kBias},
    {kExpertsGate, kExperts, "blk.{}.ffn_gate_exps.weight", "", kBias},
    {kExpertsUp, kExperts, "blk.{}.ffn_up_exps.weight", "", kBias},
    {kExpertsGateAndUp, kExperts, "blk.{}.ffn_gate_up_exps.weight"},
    {kExpertsDown, kExperts, "blk.{}.ffn_down_exps.weight", "", kBias},
    {kSharedRouter, kSmallMatrix, "blk.{}.ffn_gate_inp_shexp.weight", "", kBias},
    {kSharedGate, kProjection, "blk.{}.ffn_gate_shexp.weight"},
    {kSharedUp, kProjection, "blk.{}.ffn_up_shexp.weight"},
    {kSharedDown, kProjection, "blk.{}.ffn_down_shexp.weight", "", kBias},
    {kMtpEmbeddingNorm, kVector, "blk.{}.nextn.enorm.weight"},
    {kMtpHiddenNorm, kVector, "blk.{}.nextn.hnorm.weight"},
    {kMtpProjection, kTable, "blk.{}.nextn.eh_proj.weight", "", kBias},
    {kMtpEmbedding, kTable, "blk.{}.nextn.embed_tokens.weight"},
    {kMtpOutputNorm, kVector, "blk.{}.nextn.shared_head_norm.weight"},
    {kMtpOutput, kTable, "blk.{}.nextn.shared_head_head.weight", "", kBias},
    {kPositions, kVector, "position_embd.weight"},
    {kTokenTypes, kVector, "token_types.weight"},
    {kEmbeddingNorm, kVector, "token_embd_norm.weight"},
    {kAttentionOutputNorm, kVector, "blk.{}.attn_output_norm.weight"},
    {kLayerOutputNorm, kVector, "blk.{}.layer_output_norm.weight"},
    {kPooler, kSmallMatrix, "cls.weight"},
    {kScores, kSmallMatrix, "cls.output.weight", "score.weight"},
    {kContextProjection, kTable, "fc.weight"},
    {kContextNorm, kVector, "enc.output_norm.weight"},
    {kMixerTaps, kVector, "blk.{}.attn_conv_base"},
    {kMixerTapOffsets, kTable, "blk.{}.attn_conv_proj.weight"},
    {kFeedForwardTaps, kVector, "blk.{}.ffn_conv_base"},
    {kFeedForwardTapOffsets, kTable, "blk.{}.ffn_conv_proj.weight"},
    {kSelector, kTable, "selector_hidden.weight"},
    {kPredecessors, kTable, "selector_predecessor.weight"},
    {kSuccessors, kTable, "selector_successor.weight"},
    {kConfidence, kSmallMatrix, "conf_proj.weight", "", kBias},
    {kSinks, kVector, "blk.{}.attn_sinks.weight"},
    {kMixerPostNorm, kVector, "blk.{}.post_attention_norm.weight"},
    {kFeedForwardPostNorm, kVector, "blk.{}.post_ffw_norm.weight"},
    {kLayerScale, kVector, "blk.{}.layer_output_scale.weight"},
    {kRouterNorm, kVector, "blk.{}.ffn_gate_inp.scale"},
    {kExpertsNorm, kVector, "blk.{}.pre_ffw_norm_2.weight"},
    {kExpertScales, kVector, "blk.{}.ffn_down_exps.scale"},
    {kDensePostNorm, kVector, "blk.{}.post_ffw_norm_1.weight"},
    {kExpertsPostNorm, kVector, "blk.{}.post_ffw_norm_2.weight"},
    {kLayerInputTable, kTable, "per_layer_token_embd.weight"},
    {kLayerInputProjection, kTable, "per_layer_model_proj.weight"},
    {kLayerInputNorm, kVector, "per_layer_proj_norm.weight"},
    {kLayerInputGate, kProjection, "blk.{}.inp_gate.weight"},
    {kLayerInputOutput, kProjection, "blk.{}.proj.weight"},
    {kLayerInputPostNorm, kVector, "blk.{}.post_norm.weight"},
};

}  // namespace

const RoleInfo& role_info(TensorRole role) {
  const RoleInfo* row = std::ranges::find(kRoles, role, &RoleInfo::role);
  TERND_CHECK(row != std::end(kRoles));
  return *row;
}

std::string gguf_name(TensorRole role, int block) {
  return fmt::format(fmt::runtime(role_info(role).gguf_name), block);
}

const RoleInfo* find_role(std::string_view name) {
  for (const RoleInfo& row : kRoles) {
    if (gguf_name(row.role, block_of_tensor(name).value_or(0)) == name) return &row;
  }
  return nullptr;
}

std::optional<int> block_of_tensor(std::string_view name) {
  constexpr std::string_view kStart = "blk.";
  if (!name.starts_with(kStart)) return std::nullopt;
  uint16_t block = 0;
  std::from_chars(name.data() + kStart.size(), name.data() + name.size(), block);
  return block;
}

TensorSpec bias_of(const TensorSpec& weights) {
  const auto renamed = [](const std::string& name) {
    return name.empty() ? name : name.substr(0, name.rfind("weight")) + "bias";
  };
  const auto rows = weights.shape.begin() + (weights.shape.size() > 1 ? 1 : 0);
  return {weights.role,
          weights.layer,
          true,
          std::vector<int64_t>(rows, weights.shape.end()),
          renamed(weights.gguf_name),
          renamed(weights.hf_name)};
}

int64_t TensorSpec::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

}  // namespace ternd
