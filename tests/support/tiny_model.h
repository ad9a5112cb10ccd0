#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/weight_format.h"

namespace ternd::test {

// A model of random weights that is the same file, bit for bit, on every machine. Its next-token
// distribution is peaked, and depends on the whole context. tiny_vocabulary.h describes its tokens.
struct TinyModel {
  static constexpr int kDeltaHeadSize = 128;
  static constexpr int kConvolutionTaps = 4;

  // Or qwen2, qwen3, qwen3moe, qwen35, qwen35moe, gemma3, gemma4, gpt-oss or bert.
  std::string architecture = "llama";
  int pooling = 0;  // GGUF's: 1 for the mean, 2 the first token, 3 the last, and 4 for a ranker
  // The matrices take these in turn. One whose rows are not whole blocks of its type is Q5_0.
  std::vector<WeightType> types = {WeightType::kQ8_0};
  bool legacy_type_id = false;  // PQ2_0 goes by Q2_0's id
  uint64_t seed = 1;

  int layers = 2;
  int width = 256;
  int feed_forward = 512;  // of the shared expert too
  int heads = 4;
  int kv_heads = 2;
  int head_size = 0;  // 0: 128 from qwen3 on, otherwise width / heads
  int vocabulary = 512;
  int padding = 0;              // unused tokens after the vocabulary
  bool takes_pictures = false;  // see add_picture_tokens
  int context = 4096;
  bool tied_head = false;
  // Scales what layers add to the residual. Near 0, the next token depends on the last one alone.
  float layer_gain = 1;

  int rope_dimensions = 0;        // 0: the whole head
  bool has_rope_factors = false;  // a divisor for each frequency, as in Llama 3
  std::string rope_scaling;       // "linear" or "yarn", to four times the trained context
  float rope_attention_factor = 1;

  // With fewer heads, some wrong orders of them would equal the right one.
  int delta_key_heads = 2;
  int delta_value_heads = 6;
  int attention_interval = 2;
  std::vector<bool> recurrent_layers;  // if any, they overrule the interval
  bool has_mtp_block = false;
  bool mtp_is_trained = false;  // it passes the embedding on, as a quiet trunk does
  bool mtp_has_tables = false;  // an embedding and an output head of its own
  bool has_trunk = true;        // without, the file has the MTP block and the global tensors

  int experts = 6;
  int experts_used = 3;
  int expert_feed_forward = 256;
  bool fused_experts = false;  // gate and up are one tensor

  int window = 0;         // of the sliding layers
  int window_period = 0;  // the last layer of so many is a full one
  // The rest of this group is for gemma4. As in E2B, sharing layers have wider dense networks.
  int full_head_size = 128;
  int sharing_layers = 0;
  int layer_input_width = 0;
  bool has_gemma_experts = false;

  int hadamard_block = 0;  // 0: the model is not rotated
  bool identity_signs = false;
  bool partly_listed = false;  // only every other matrix is rotated, and not the embedding

  bool is_encoder() const { return architecture == "bert"; }
  bool is_ranker() const { return pooling == 4; }
  bool is_hybrid() const { return architecture.starts_with("qwen35"); }
  bool is_gemma() const { return architecture.starts_with("gemma"); }
  bool is_gemma4() const { return architecture == "gemma4"; }
  bool is_gpt_oss() const { return architecture == "gpt-oss"; }
  bool has_experts() const {
    return architecture.ends_with("moe") || is_gpt_oss() || has_gemma_experts;
  }
  bool shares_cache(int layer) const { return layer >= layers - sharing_layers && layer < layers; }
  bool slides(int layer) const {
    return window > 0 && (layer + 1) % window_period != 0 &&
           (sharing_layers == 0 || layer + 1 < layers);
  }
  bool has_full_heads(int layer) const { return is_gemma4() && !slides(layer); }
  int kv_heads_of(int layer) const { return has_full_heads(layer) ? 1 : kv_heads; }
  int feed_forward_of(int layer) const { return feed_forward * (shares_cache(layer) ? 2 : 1); }
  int blocks() const { return layers + (has_mtp_block ? 1 : 0); }
  int key_length() const;
};

// `type`, in either case, is a weight type's name, "Q2_0-g128" for the legacy meaning of Q2_0's id,
// "mixed-iq2-iq1" for those types, "mixed-low-bit" for the ternary, binary and other codebook
// types, or "mixed" for the rest. Variants are joined by '+', as in "rotated+tied-head". "pictures"
// suits a model to a tiny projector. Throws an Error for an unknown name.
TinyModel tiny_model(std::string_view architecture, std::string_view type,
                     std::string_view variants = "plain");

// Each departs from "plain" in one respect. Tensors whose shape it keeps are unchanged.
std::vector<std::string_view> tiny_model_variants();

// More variants, for speculation. "quiet+shallow" agrees with "quiet" part of the time, and so does
// the head of "mtp-trained" with its trunk.
std::vector<std::string_view> tiny_draft_variants();

// More variants, for models that give vectors: "embedder" and "ranker" for qwen3 and bert, and
// "first-token" for bert, which is an embedder without them.
std::vector<std::string_view> tiny_pooling_variants();

// More variants: "layers-6" for gemma3, and "experts", "layer-inputs", "shared-cache" and
// "head-512" for gemma4.
std::vector<std::string_view> tiny_gemma_variants();

void write_tiny_model(const TinyModel& model, const std::filesystem::path& path);

}  // namespace ternd::test
