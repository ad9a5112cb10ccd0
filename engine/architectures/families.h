#pragma once

#include <string_view>
#include <vector>

#include "engine/architectures/model_keys.h"
#include "engine/architectures/model_spec.h"
#include "engine/gguf/metadata.h"

namespace ternd {

// The models that share a value of `general.architecture`.
struct Family {
  std::string_view name;
  // Sets the model's `layers` and `rope`, and its `mtp_layer` if the family has one.
  void (*describe)(const ModelKeys& keys, ModelSpec& model) = nullptr;
  std::string_view feed_forward_norm;  // that tensor's name within a layer, if not the usual one
  bool may_be_rotated = true;          // see hadamard_contract.h
  bool can_be_converted = false;       // from a checkpoint whose `model_type` is `name`
  bool has_llama3_rope = false;        // such a checkpoint may scale RoPE as Llama 3 does
  int default_head_size = 0;           // for such a checkpoint, if not its width over its heads
  // Set only for an encoder, whose tensors are not those of model_tensors.cpp.
  std::vector<TensorSpec> (*list_encoder_tensors)(const ModelSpec& model) = nullptr;
};

extern const Family kLlama, kQwen2, kQwen3, kQwen3Moe, kQwen35, kQwen35Moe, kGemma3, kGemma4,
    kGptOss, kBert;

inline constexpr const Family* kFamilies[] = {&kLlama,     &kQwen2,  &kQwen3,  &kQwen3Moe, &kQwen35,
                                              &kQwen35Moe, &kGemma3, &kGemma4, &kGptOss,   &kBert};

// Needs no tensor. Throws an Error that names an unsupported architecture.
const Family& find_family(const gguf::Metadata& metadata);

// The tensors that a model's layers call for. A tensor that the model may do without is listed if
// `file` has it; if `file` is null, it is listed if published models usually have it.
std::vector<TensorSpec> list_tensors(const ModelSpec& model, const Family& family,
                                     const gguf::File* file);

}  // namespace ternd
