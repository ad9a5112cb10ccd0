#include "engine/commands/convert/projector.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/within_file.h"
#include "engine/vision/projector_spec.h"

namespace ternd::convert {
namespace {

std::vector<float> read_colour_values(const Json& field) {
  if (!field.exists()) return {0.5F, 0.5F, 0.5F};
  std::vector<float> values;
  for (const Json& value : field.elements()) values.push_back(static_cast<float>(value.real(0, 1)));
  return values;
}

// The fallbacks are transformers' own, which a checkpoint may leave out.
void convert_projector_keys(const Json& config, const Json& processor, gguf::Metadata& metadata) {
  const Json vision = config["vision_config"];
  if (const Json activation = vision["hidden_act"];
      activation.string_or("gelu_pytorch_tanh") != "gelu_pytorch_tanh") {
    activation.refuse("must be gelu_pytorch_tanh");
  }
  for (const char* step : {"do_resize", "do_rescale", "do_normalize"}) {
    if (!processor[step].boolean_or(true)) processor[step].refuse("must be true");
  }
  const auto count = [&](const std::string& key, const Json& field, int64_t fallback) {
    const int64_t value = field.exists() ? field.integer(1, 1 << 20) : fallback;
    metadata.set("clip.vision." + key, static_cast<uint32_t>(value));
    return value;
  };
  metadata.set("general.architecture", std::string("clip"));
  metadata.set("clip.has_vision_encoder", true);
  metadata.set("clip.projector_type", std::string("idefics3"));
  metadata.set("clip.use_gelu", true);
  count("embedding_length", vision["hidden_size"], 1152);
  count("feed_forward_length", vision["intermediate_size"], 3072);
  count("block_count", vision["num_hidden_layers"], 12);
  count("attention.head_count", vision["num_attention_heads"], 16);
  count("patch_size", vision["patch_size"], 32);
  count("projection_dim", config["text_config"]["hidden_size"], 4096);
  count("projector.scale_factor", config["scale_factor"], 2);
  const int64_t side = count("image_size", vision["image_size"], 224);
  if (const Json tile = processor["max_image_size"]["longest_edge"]; tile.exists()) {
    tile.integer(side, side);
  }
  count("preproc_image_size", processor["size"]["longest_edge"], 4 * side);
  if (!processor["do_image_splitting"].boolean_or(true)) {
    metadata.set("clip.vision.preproc_image_size", static_cast<uint32_t>(side));
  }
  const Json epsilon = vision["layer_norm_eps"];
  metadata.set("clip.vision.attention.layer_norm_epsilon",
               static_cast<float>(epsilon.exists() ? epsilon.real(0, 1) : 1e-6));
  metadata.set("clip.vision.image_mean", read_colour_values(processor["image_mean"]));
  metadata.set("clip.vision.image_std", read_colour_values(processor["image_std"]));
}

std::vector<PlannedTensor> plan_tower_tensors(const ProjectorSpec& spec,
                                              const Checkpoint& checkpoint) {
  using enum WeightType;
  using Shape = std::vector<int64_t>;  // the slowest dimension first
  std::vector<PlannedTensor> plan;
  const auto add = [&](const std::string& from, const std::string& to, WeightType type,
                       const Shape& shape) {
    const auto found = checkpoint.tensors().find(from);
    if (found == checkpoint.tensors().end()) fail("tensor {} is missing", quote(from));
    if (found->second.shape != shape) {
      fail("tensor {} has shape {}, but config.json implies {}", quote(from), found->second.shape,
           shape);
    }
    plan.push_back({from, &found->second, {to, type, {shape.rbegin(), shape.rend()}}});
  };
  const std::string tower = "model.vision_model.";
  const auto add_biased = [&](const std::string& from, const std::string& to, const Shape& shape) {
    add(tower + from + ".weight", to + ".weight", shape.size() == 2 ? kF16 : kF32, shape);
    add(tower + from + ".bias", to + ".bias", kF32, {shape[0]});
  };

  const int64_t width = spec.width;
  const int64_t side = spec.fixed_side / spec.patch_side;
  add_biased("embeddings.patch_embedding", "v.patch_embd",
             {width, 3, spec.patch_side, spec.patch_side});
  add(tower + "embeddings.position_embedding.weight", "v.position_embd.weight", kF32,
      {side * side, width});
  for (int layer = 0; layer < spec.layers; ++layer) {
    const auto add_part = [&](const char* from, const char* to, const Shape& shape) {
      add_biased(fmt::format("encoder.layers.{}.{}", layer, from),
                 fmt::format("v.blk.{}.{}", layer, to), shape);
    };
    add_part("layer_norm1", "ln1", {width});
    add_part("self_attn.q_proj", "attn_q", {width, width});
    add_part("self_attn.k_proj", "attn_k", {width, width});
    add_part("self_attn.v_proj", "attn_v", {width, width});
    add_part("self_attn.out_proj", "attn_out", {width, width});
    add_part("layer_norm2", "ln2", {width});
    add_part("mlp.fc1", "ffn_up", {spec.feed_forward, width});
    add_part("mlp.fc2", "ffn_down", {width, spec.feed_forward});
  }
  add_biased("post_layernorm", "v.post_ln", {width});
  add("model.connector.modality_projection.proj.weight", "mm.model.fc.weight", kF16,
      {spec.model_width, width * spec.token_patches()});

  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (is_projector_tensor(name) &&
        std::ranges::find(plan, &tensor, &PlannedTensor::source) == plan.end()) {
      fail("tensor {} has no place in the projector that config.json describes", quote(name));
    }
  }
  return plan;
}

}  // namespace

bool describes_projector(const Json& config) {
  const std::string_view type = config["model_type"].string();
  return type == "idefics3" || type == "smolvlm";
}

std::vector<PlannedTensor> plan_projector_file(const std::filesystem::path& folder,
                                               const Json& config, const Checkpoint& checkpoint,
                                               gguf::Metadata& metadata) {
  if (!describes_projector(config)) {
    config["model_type"].refuse("must be idefics3 or smolvlm for a projector to be converted");
  }
  convert_projector_keys(config, Json::read(folder / "preprocessor_config.json"), metadata);
  return within_file(folder, [&] {
    return plan_tower_tensors(read_projector_spec(gguf::File::from_memory(metadata, {}, nullptr)),
                              checkpoint);
  });
}

}  // namespace ternd::convert
