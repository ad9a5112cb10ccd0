#include "tests/support/tiny_model.h"

#include <strings.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <sstream>

#include "engine/base/error.h"
#include "tests/support/files.h"
#include "tests/support/tiny_projector.h"
#include "tests/support/tiny_tensors.h"
#include "tests/support/tiny_vocabulary.h"
#include "tests/support/tiny_weights.h"

namespace ternd::test {
namespace {

using enum WeightType;

constexpr WeightType kCommonTypes[] = {kF32,  kF16,  kBF16, kQ8_0, kQ4_0, kQ4_1, kQ5_0,
                                       kQ5_1, kQ2_K, kQ3_K, kQ4_K, kQ5_K, kQ6_K};
constexpr WeightType kLowBitTypes[] = {kPQ2_0,  kPTQ1_0, kQ2_0,  kTQ1_0,   kTQ2_0, kQ1_0,
                                       kIQ4_NL, kIQ4_XS, kIQ3_S, kIQ3_XXS, kMXFP4};
constexpr WeightType kTiniestTypes[] = {kIQ2_S, kIQ2_XS, kIQ2_XXS, kIQ1_M, kIQ1_S};

constexpr int kRopeStretch = 4;
constexpr float kQuietGain = 0.15F;

template <int Size>
void set_group(TinyModel& model) {
  model.heads = Size * model.kv_heads;
  model.head_size = 64;
  // llama.cpp's qwen2 has no head size of its own.
  if (model.architecture == "qwen2") model.width = model.heads * model.head_size;
}

// The least that has Bonsai 2's Hadamard block and attention heads.
void set_real_rotation(TinyModel& model) {
  model.hadamard_block = 1024;
  model.layers = 2;
  model.width = 1024;
  model.feed_forward = 2048;
  model.head_size = 256;
  model.delta_value_heads = 8;
}

struct Variant {
  std::string_view name;
  void (*apply)(TinyModel&);
};

constexpr Variant kVariants[] = {
    {"plain", [](TinyModel&) {}},
    {"rope-factors", [](TinyModel& model) { model.has_rope_factors = true; }},
    {"rope-linear", [](TinyModel& model) { model.rope_scaling = "linear"; }},
    {"rope-yarn", [](TinyModel& model) { model.rope_scaling = "yarn"; }},
    {"rope-yarn-factor",
     [](TinyModel& model) {
       model.rope_scaling = "yarn";
       model.rope_attention_factor = 0.75F;
     }},
    {"rope-partial", [](TinyModel& model) { model.rope_dimensions = 32; }},
    {"tied-head", [](TinyModel& model) { model.tied_head = true; }},
    {"vocabulary-523", [](TinyModel& model) { model.vocabulary = 523; }},
    {"width-288",
     [](TinyModel& model) {
       model.width = 288;
       model.heads = 3;
       model.kv_heads = 1;
       model.feed_forward = 416;
     }},
    {"head-80", [](TinyModel& model) { model.head_size = 80; }},
    {"group-1", set_group<1>},
    {"group-3", set_group<3>},
    {"group-4", set_group<4>},
    {"group-5", set_group<5>},
    {"group-6", set_group<6>},
    {"group-7", set_group<7>},
    {"layers-4", [](TinyModel& model) { model.layers = 4; }},
    {"recurrent-layers",
     [](TinyModel& model) {
       model.recurrent_layers = {true, true, false};
     }},
    {"mtp", [](TinyModel& model) { model.has_mtp_block = true; }},
    {"fused-experts", [](TinyModel& model) { model.fused_experts = true; }},
    {"rotated", [](TinyModel& model) { model.hadamard_block = 64; }},
    {"rotated-1024", set_real_rotation},
    {"identity-signs", [](TinyModel& model) { model.identity_signs = true; }},
    {"partly-listed", [](TinyModel& model) { model.partly_listed = true; }},
};

constexpr Variant kDraftVariants[] = {
    {"quiet", [](TinyModel& model) { model.layer_gain = kQuietGain; }},
    {"shallow", [](TinyModel& model) { --model.layers; }},
    {"other-seed", [](TinyModel& model) { ++model.seed; }},
    {"padded", [](TinyModel& model) { model.padding = 32; }},
    {"mtp-trained",
     [](TinyModel& model) {
       model.has_mtp_block = model.mtp_is_trained = true;
       model.layer_gain = kQuietGain;
     }},
    {"mtp-tables", [](TinyModel& model) { model.has_mtp_block = model.mtp_has_tables = true; }},
    {"no-trunk", [](TinyModel& model) { model.has_trunk = false; }},
};

constexpr Variant kPoolingVariants[] = {
    {"embedder", [](TinyModel& model) { model.pooling = model.is_encoder() ? 1 : 3; }},
    {"first-token", [](TinyModel& model) { model.pooling = 2; }},
    {"ranker", [](TinyModel& model) { model.pooling = 4; }},
};

constexpr Variant kGemmaVariants[] = {
    {"layers-6", [](TinyModel& model) { model.layers = model.window_period = 6; }},
    {"experts",
     [](TinyModel& model) {
       model.has_gemma_experts = model.fused_experts = true;
       model.expert_feed_forward = 96;
     }},
    {"layer-inputs", [](TinyModel& model) { model.layer_input_width = 32; }},
    {"shared-cache",
     [](TinyModel& model) {
       model.layers = 5;
       model.sharing_layers = 2;
     }},
    {"head-512", [](TinyModel& model) { model.full_head_size = 512; }},
};

std::vector<std::string_view> variant_names(std::span<const Variant> variants) {
  std::vector<std::string_view> names;
  for (const Variant& variant : variants) names.push_back(variant.name);
  return names;
}

void set_architecture(TinyModel& model, std::string_view name) {
  constexpr std::string_view kNames[] = {"llama",     "qwen2",  "qwen3",  "qwen3moe", "qwen35",
                                         "qwen35moe", "gemma3", "gemma4", "gpt-oss",  "bert"};
  if (std::find(std::begin(kNames), std::end(kNames), name) == std::end(kNames)) {
    fail("unknown architecture '{}'", name);
  }
  model.architecture = name;
  if (model.is_hybrid()) {
    model.layers = 3;
    model.rope_dimensions = 64;
  }
  if (model.is_gemma() || model.is_gpt_oss()) {
    model.window = 100;
    model.layers = model.window_period = model.is_gemma() ? 3 : 2;
    model.tied_head = model.is_gemma();
  }
  if (model.is_encoder()) {
    model.pooling = 1;
    model.layers = 4;
    model.width = 64;
    model.feed_forward = 128;
    model.heads = model.kv_heads = 2;
    model.vocabulary = kTinyWordPieces;
    model.context = 512;
  }
}

void set_types(TinyModel& model, std::string_view name) {
  const auto is = [&](std::string_view other) {
    return name.size() == other.size() && strncasecmp(name.data(), other.data(), name.size()) == 0;
  };
  model.types.clear();
  model.legacy_type_id = is("Q2_0-g128");
  if (model.legacy_type_id) model.types = {kPQ2_0};
  if (is("mixed")) model.types.assign(std::begin(kCommonTypes), std::end(kCommonTypes));
  if (is("mixed-low-bit")) model.types.assign(std::begin(kLowBitTypes), std::end(kLowBitTypes));
  if (is("mixed-iq2-iq1")) model.types.assign(std::begin(kTiniestTypes), std::end(kTiniestTypes));
  for (const WeightFormat& format : kWeightFormats) {
    if (is(format.name)) model.types = {format.type};
  }
  if (model.types.empty()) fail("unknown weight type '{}'", name);
}

void apply_variant(TinyModel& model, std::string_view name) {
  if (name == "pictures") {
    model.takes_pictures = true;
    model.padding = 32;
    return;
  }
  for (const auto variants : {std::span<const Variant>(kVariants),
                              {kDraftVariants},
                              {kPoolingVariants},
                              {kGemmaVariants}}) {
    for (const Variant& variant : variants) {
      if (variant.name == name) return variant.apply(model);
    }
  }
  fail("unknown variant '{}'", name);
}

// The keys under an architecture's name.
struct Keys {
  gguf::Metadata& metadata;
  std::string_view architecture;

  void set(std::string_view key, gguf::Value value) const {
    metadata.set(fmt::format("{}.{}", architecture, key), std::move(value));
  }
  void set_count(std::string_view key, uint32_t count) const { set(key, count); }
};

void set_rope(const Keys& keys, const TinyModel& model) {
  keys.set("rope.freq_base", model.architecture == "llama" ? 1e4F : 1e6F);
  if (model.rope_dimensions > 0) keys.set_count("rope.dimension_count", model.rope_dimensions);
  if (!model.rope_scaling.empty()) {
    keys.set("rope.scaling.type", model.rope_scaling);
    keys.set("rope.scaling.factor", float{kRopeStretch});
    keys.set_count("rope.scaling.original_context_length", model.context / kRopeStretch);
  }
  if (model.rope_attention_factor != 1) {
    keys.set("rope.scaling.attn_factor", model.rope_attention_factor);
  }
}

void set_hybrid(const Keys& keys, const TinyModel& model) {
  keys.set("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  keys.set_count("ssm.conv_kernel", TinyModel::kConvolutionTaps);
  keys.set_count("ssm.state_size", TinyModel::kDeltaHeadSize);
  keys.set_count("ssm.group_count", model.delta_key_heads);
  keys.set_count("ssm.time_step_rank", model.delta_value_heads);
  keys.set_count("ssm.inner_size", model.delta_value_heads * TinyModel::kDeltaHeadSize);
  keys.set_count("full_attention_interval", model.attention_interval);
  if (model.has_mtp_block) keys.set_count("nextn_predict_layers", 1);
  if (std::vector<bool> flags = model.recurrent_layers; !flags.empty()) {
    flags.resize(model.blocks());
    keys.set("attention.recurrent_layers", flags);
  }
}

void set_experts(const Keys& keys, const TinyModel& model) {
  keys.set_count("expert_count", model.experts);
  keys.set_count("expert_used_count", model.experts_used);
  keys.set_count("expert_feed_forward_length", model.expert_feed_forward);
  if (model.is_hybrid()) keys.set_count("expert_shared_feed_forward_length", model.feed_forward);
}

void set_gemma4(const Keys& keys, const TinyModel& model) {
  std::vector<bool> slides;
  std::vector<int32_t> kv_heads;
  std::vector<int32_t> widths;
  for (int layer = 0; layer < model.layers; ++layer) {
    slides.push_back(model.slides(layer));
    kv_heads.push_back(model.kv_heads_of(layer));
    widths.push_back(model.feed_forward_of(layer));
  }
  keys.set("attention.sliding_window_pattern", slides);
  keys.set("attention.head_count_kv", kv_heads);
  if (model.sharing_layers > 0) keys.set("feed_forward_length", widths);
  for (const std::string key :
       {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    keys.set_count(key, model.full_head_size);
    keys.set_count(key + "_swa", model.key_length());
  }
  keys.set("rope.freq_base_swa", 2e3F);
  keys.set_count("attention.shared_kv_layers", model.sharing_layers);
  keys.set_count("embedding_length_per_layer_input", model.layer_input_width);
  keys.set("final_logit_softcapping", 12.0F);
}

void set_windows(const Keys& keys, const TinyModel& model) {
  keys.set_count("attention.sliding_window", model.window);
  if (model.is_gemma4()) return set_gemma4(keys, model);
  if (model.window_period != (model.is_gemma() ? 6 : 2)) {
    keys.set_count("attention.sliding_window_pattern", model.window_period);
  }
}

void set_pooling(const Keys& keys, const TinyModel& model) {
  keys.set_count("pooling_type", model.pooling);
  if (model.is_encoder() || !model.is_ranker()) return;
  keys.set("classifier.output_labels", std::vector<std::string>{"yes", "no"});
  keys.metadata.set("tokenizer.chat_template.rerank",
                    std::string("<|im_start|>user\nQ: {query}\nD: {document}<|im_end|>\n"));
}

// As in real files, a key whose default applies is left out.
gguf::Metadata make_metadata(const TinyModel& model) {
  gguf::Metadata metadata;
  const Keys keys{metadata, model.architecture};
  metadata.set("general.architecture", model.architecture);
  metadata.set("general.name", "tiny-" + model.architecture);
  keys.set_count("block_count", model.blocks());
  keys.set_count("context_length", model.context);
  keys.set_count("embedding_length", model.width);
  if (model.architecture != "qwen35moe") keys.set_count("feed_forward_length", model.feed_forward);
  keys.set_count("attention.head_count", model.heads);
  keys.set_count("attention.head_count_kv", model.kv_heads);
  if (model.is_hybrid() || model.key_length() * model.heads != model.width) {
    keys.set_count("attention.key_length", model.key_length());
    keys.set_count("attention.value_length", model.key_length());
  }
  if (model.pooling > 0) set_pooling(keys, model);
  if (model.is_encoder()) {
    keys.set("attention.layer_norm_epsilon", 1e-12F);
    keys.set("attention.causal", false);
    add_tiny_word_pieces(metadata);
    return metadata;
  }
  keys.set("attention.layer_norm_rms_epsilon", 1e-5F);
  set_rope(keys, model);
  if (model.is_hybrid()) set_hybrid(keys, model);
  if (model.window > 0) set_windows(keys, model);
  if (model.has_experts()) set_experts(keys, model);
  add_tiny_vocabulary(metadata, model.vocabulary, model.padding);
  return metadata;
}

void declare_signs(const Keys& keys, const TinyModel& model, const std::set<int32_t>& widths) {
  keys.set("sign_mode", std::string(model.identity_signs ? "identity" : "explicit"));
  if (model.identity_signs) return;
  keys.set("sign_widths", std::vector(widths.begin(), widths.end()));
  keys.set("sign_values",
           TinyWeights(model.seed, "signs").signs(std::reduce(widths.begin(), widths.end())));
}

// Random weights are as good in one basis as in another, so the keys alone make a model rotated.
void declare_rotation(const Keys& keys, const TinyModel& model, const TinyTensors& tensors) {
  std::vector<std::string> names;
  std::vector<std::string> inverse_names;
  std::set<int32_t> widths;
  const size_t stride = model.partly_listed ? 2 : 1;
  for (size_t i = stride - 1; i < tensors.rotatable.size(); i += stride) {
    const gguf::TensorDeclaration& matrix = tensors.rotatable[i];
    (matrix.name == "token_embd.weight" ? inverse_names : names).push_back(matrix.name);
    widths.insert(static_cast<int32_t>(matrix.shape[0]));
  }
  const bool tied_output = model.tied_head && !inverse_names.empty();
  keys.set_count("version", tied_output ? 2 : 1);
  keys.set_count("block_size", model.hadamard_block);
  keys.set("transform", std::string("normalized-sylvester-walsh-hadamard"));
  keys.set("axis", std::string("input-last-dimension"));
  keys.set("weight_names", names);
  declare_signs(keys, model, widths);
  if (!inverse_names.empty()) keys.set("inverse_weight_names", inverse_names);
  if (model.is_hybrid()) keys.set("gdn_v_grouped", true);
  if (tied_output) keys.set("tied_output", true);
}

// The writer has no way to give a type another's id. In the header, each tensor has its name's
// length and its name, its rank and its sizes, its type, and its offset.
void relabel_as_legacy(const std::filesystem::path& path, const TinyTensors& tensors) {
  std::string content = read_file(path);
  size_t place = content.rfind(tensors.declarations.front().name) - sizeof(uint64_t);
  for (const gguf::TensorDeclaration& tensor : tensors.declarations) {
    place += sizeof(uint64_t) + tensor.name.size();
    place += sizeof(uint32_t) + tensor.shape.size() * sizeof(uint64_t);
    if (tensor.type == kPQ2_0) content[place] = static_cast<char>(kQ2_0);
    place += sizeof(uint32_t) + sizeof(uint64_t);
  }
  write_file(path, content);
}

}  // namespace

int TinyModel::key_length() const {
  if (head_size > 0) return head_size;
  return architecture.starts_with("qwen3") ? 128 : width / heads;
}

TinyModel tiny_model(std::string_view architecture, std::string_view type,
                     std::string_view variants) {
  TinyModel model;
  set_architecture(model, architecture);
  set_types(model, type);
  std::istringstream names{std::string(variants)};
  for (std::string name; std::getline(names, name, '+');) apply_variant(model, name);
  return model;
}

std::vector<std::string_view> tiny_model_variants() { return variant_names(kVariants); }

std::vector<std::string_view> tiny_draft_variants() { return variant_names(kDraftVariants); }

std::vector<std::string_view> tiny_pooling_variants() { return variant_names(kPoolingVariants); }

std::vector<std::string_view> tiny_gemma_variants() { return variant_names(kGemmaVariants); }

void write_tiny_model(const TinyModel& model, const std::filesystem::path& path) {
  const TinyTensors tensors = make_tiny_tensors(model);
  gguf::Metadata metadata = make_metadata(model);
  if (model.takes_pictures) add_picture_tokens(metadata, model.architecture);
  if (model.hadamard_block > 0) declare_rotation({metadata, "prism.hadamard"}, model, tensors);
  gguf::Writer writer(path, metadata, tensors.declarations);
  writer.write(tensors.data);
  writer.commit();
  if (model.legacy_type_id) relabel_as_legacy(path, tensors);
}

}  // namespace ternd::test
