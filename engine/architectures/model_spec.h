#pragma once

// engine/architectures describes models as data. A file for each family, such as qwen35.cpp, says
// what its layers are, and model_tensors.cpp derives the tensors from the layers. Loading,
// conversion, inspection, synthetic models and the memory plan all read the resulting ModelSpec.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/architectures/hadamard_contract.h"
#include "engine/architectures/pooling.h"
#include "engine/architectures/rope.h"
#include "engine/architectures/tensor_spec.h"
#include "engine/gguf/file.h"
#include "kernels/activation.h"
#include "kernels/state_layout.h"

namespace ternd {

struct AttentionSpec {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool has_biases = false;      // on the queries, keys and values
  bool has_head_norms = false;  // queries and keys are normalised head by head
  bool is_gated = false;        // the result is multiplied by the sigmoid of another projection
  int window = 0;               // the positions that a row sees, its own included; 0 for all
  bool has_sinks = false;
  bool has_value_norm = false;     // which has no weights; values may then be made from the keys
  bool joins_media = false;        // a picture's rows see one another
  float query_gain = 1;            // scores are scaled by this / sqrt(head size); needs head norms
  std::optional<int> cache_layer;  // an earlier one whose keys and values it reads, having none

  int query_width() const { return heads * head_size; }
  int kv_width() const { return kv_heads * head_size; }
};

// A recurrent Gated DeltaNet layer. The kernels fix all its sizes but the numbers of heads.
using DeltaNetSpec = StateLayout;

struct ExpertsSpec {
  int count = 0;  // 0 in a dense layer
  int used = 0;   // by each token
  int width = 0;
  bool have_biases = false;  // and so do their router and attention's output
};

struct FeedForwardSpec {
  int width = 0;  // of the dense network, if any; beside experts it is their shared expert
  ExpertsSpec experts;
  Gating gating = Gating::kSilu;
};

// A layer mixes information between tokens, and then passes each token through a feed-forward part.
struct LayerSpec {
  std::variant<AttentionSpec, DeltaNetSpec> mixer;
  FeedForwardSpec feed_forward;
  // What each half adds is normalised first. Experts and the dense network then have more norms of
  // their own, and the dense one has no gate.
  bool has_post_norms = false;

  // Each is null if the mixer is of the other kind.
  const AttentionSpec* attention() const { return std::get_if<AttentionSpec>(&mixer); }
  const DeltaNetSpec* delta_net() const { return std::get_if<DeltaNetSpec>(&mixer); }
};

// What is loaded as one: a model's trunk, or its multi-token prediction (MTP) head, which is
// described as a model of one layer.
struct ModelSpec {
  std::string architecture;
  int width = 0;  // of the residual stream
  int vocabulary = 0;
  int context = 0;  // as trained
  float norm_epsilon = 0;
  RopeConfig rope;
  std::optional<RopeConfig> window_rope;  // of the layers that have a window, if theirs differs
  std::vector<LayerSpec> layers;
  std::vector<TensorSpec> tensors;
  std::optional<HadamardContract> rotation;  // if some matrices read their input in a rotated basis
  std::vector<std::string>
      host_tensors;  // that are read from the file, and never loaded on a device

  float embedding_scale = 1;
  int layer_input_width = 0;  // of the input that each layer gets from the token itself, if any
  float logit_cap = 0;        // if not 0, a logit x becomes cap * tanh(x / cap)

  // An encoder's rows attend in both directions, so it has no cache, and cannot generate.
  bool is_encoder = false;
  int token_types = 0;  // of an encoder
  Pooling pooling = Pooling::kNone;
  int scores = 0;  // outputs of a ranker's head: its logit, or those of "yes" and "no"

  // A file names the tensors of its layer N "blk.N.*". The trunk's blocks come first.
  int first_block = 0;                 // the N of layers[0], which is above 0 only in an MTP head
  int mtp_blocks = 0;                  // that follow the trunk; only the first is ever used
  std::optional<LayerSpec> mtp_layer;  // what such a block is, if the family can run one

  int layer_count() const { return static_cast<int>(layers.size()); }
  int recurrent_layers() const;
  int attention_layers() const { return layer_count() - recurrent_layers(); }
  ExpertsSpec experts() const;  // of the layer that has the most

  bool joins_media() const;

  // Layers that share a cache must be in one stage. Gives the first layer from this one on at which
  // a stage may start, or else the number of layers.
  int next_stage_start(int layer) const;

  bool generates() const { return pooling == Pooling::kNone; }
  int vector_size() const;  // floats in an input's result: 1 for a ranker, and 0 if it generates
};

// Throws an Error for an unsupported architecture, or a key that is missing or out of range. Of the
// tensors that a model may do without, the result lists those that the file has.
ModelSpec read_model_spec(const gguf::File& file);

// As read_model_spec, for a file that is yet to be made. The result lists the tensors that the
// family's published models have.
ModelSpec describe_model(const gguf::Metadata& metadata, int vocabulary);

// The MTP head in the file that `model` was read from, if it has one that can run. `vocabulary` is
// that of the trunk that the head will draft for, which may be in another file.
std::optional<ModelSpec> read_mtp_spec(const gguf::File& file, const ModelSpec& model,
                                       int vocabulary);

// Reads no weights. Throws an Error for a tensor that is missing, has another shape or does not
// suit the rotation. So does one that is left over, since the model would silently ignore its
// feature.
void check_tensors(const ModelSpec& model, const gguf::File& file);

// Such as "qwen35, 64 layers (48 recurrent, 16 attention), rotated in blocks of 1024".
std::string to_string(const ModelSpec& model);

// Whether the embedding also serves as the output head.
inline bool has_tied_head(const gguf::File& file) {
  return file.find_tensor(gguf_name(TensorRole::kOutput)) == nullptr;
}

// Whether the file has an MTP block but not the trunk that it belongs to.
bool is_only_mtp_head(const gguf::File& file, const ModelSpec& model);

}  // namespace ternd
