#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf/file.h"
#include "kernels/state_layout.h"

namespace ternd {

struct RopeConfig {
  int dimensions = 0;          // the leading values of a head that are rotated
  bool pairs_adjacent = true;  // pairs are (2i, 2i + 1); otherwise (i, i + dimensions / 2)
  double base = 10000;
  double scaling_factor = 1;  // how many times the trained context is stretched
  bool yarn = false;          // otherwise scaling is linear
  int original_context = 0;
  double yarn_beta_fast = 32;
  double yarn_beta_slow = 1;
  double attention_factor = 1;
};

// All zero in a dense model.
struct ExpertConfig {
  int count = 0;
  int used = 0;  // by each token
  int feed_forward = 0;
  int shared_feed_forward = 0;  // of an expert that every token uses, if there is one
};

// What is loaded as one.
enum class ModelPart { kTrunk, kMtpHead };

// A model's hyperparameters, checked against each other.
struct ModelConfig {
  std::string architecture;
  int layers = 0;        // of the trunk
  int draft_layers = 0;  // multi-token prediction blocks, which follow the trunk in the file
  int width = 0;
  int feed_forward = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;
  int context = 0;  // as trained
  float norm_epsilon = 0;
  bool has_head_norms = false;  // queries and keys are normalised head by head
  bool is_hybrid = false;       // of the Qwen3.5 family: recurrent layers, and gated attention
  RopeConfig rope;
  StateLayout delta_net;  // all zero in a model with no recurrent layer
  ExpertConfig experts;
  std::vector<bool> is_recurrent;  // for each layer

  int query_width() const { return heads * head_size; }
  int kv_width() const { return kv_heads * head_size; }
  int recurrent_layers() const;
  int attention_layers() const { return layers - recurrent_layers(); }

  // Only the first multi-token prediction block is used, so the tensors of others are in no part.
  bool is_tensor_of(ModelPart part, std::string_view name) const;
  std::string mtp_prefix() const;  // of that block's tensor names

  // That block as a model of one layer, for a trunk that has `trunk_vocabulary` tokens.
  ModelConfig mtp_block(int trunk_vocabulary) const;
};

// The N of a name that starts with "blk.N.".
std::optional<int> layer_of_tensor(std::string_view name);

// Whether the file has a multi-token prediction block but not the trunk that it belongs to.
bool is_only_mtp_head(const gguf::File& file, const ModelConfig& config);

// Needs no tensor. Throws an Error that names an unsupported architecture.
void check_architecture(const gguf::Metadata& metadata);

// Throws an Error for an unsupported architecture, or a key that is missing or out of range.
ModelConfig read_model_config(const gguf::File& file);

}  // namespace ternd
