#include "tests/support/tiny_model.h"

#include <strings.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "engine/gguf/writer.h"
#include "tests/support/tiny_vocabulary.h"
#include "tests/support/tiny_weights.h"

namespace ternd::test {
namespace {

// Standard deviations. Attention must be sharp and loud enough for a wrong position or page to
// show, and no more so: it also magnifies the rounding of activations.
constexpr float kQueryAndKeyGain = 1.3F;
constexpr float kAttentionOutputGain = 1.5F;
constexpr float kLogitGain = 3;
constexpr float kBiasDeviation = 0.4F;

constexpr int kRopeStretch = 4;

template <int Size>
void set_group(TinyModel& model) {
  model.heads = Size * model.kv_heads;
  model.head_size = 64;
  // llama.cpp's qwen2 has no head size of its own.
  if (model.architecture == "qwen2") model.width = model.heads * model.head_size;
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
};

std::optional<WeightType> parse_type(const std::string& name) {
  if (name == "mixed") return std::nullopt;
  for (const WeightFormat& format : kWeightFormats) {
    if (strcasecmp(std::string(format.name).c_str(), name.c_str()) == 0) return format.type;
  }
  fail("unknown weight type '{}'", name);
}

int head_size(const TinyModel& model) {
  if (model.head_size > 0) return model.head_size;
  return model.architecture == "qwen3" ? 128 : model.width / model.heads;
}

// As in real files, a key whose default applies is left out.
gguf::Metadata make_metadata(const TinyModel& model) {
  gguf::Metadata metadata;
  const auto set = [&](std::string_view key, gguf::Value value) {
    metadata.set(fmt::format("{}.{}", model.architecture, key), std::move(value));
  };
  const auto set_count = [&](std::string_view key, uint32_t count) { set(key, count); };
  metadata.set("general.architecture", model.architecture);
  metadata.set("general.name", "tiny-" + model.architecture);
  set_count("block_count", model.layers);
  set_count("context_length", model.context);
  set_count("embedding_length", model.width);
  set_count("feed_forward_length", model.feed_forward);
  set_count("attention.head_count", model.heads);
  set_count("attention.head_count_kv", model.kv_heads);
  if (head_size(model) * model.heads != model.width) {
    set_count("attention.key_length", head_size(model));
    set_count("attention.value_length", head_size(model));
  }
  set("attention.layer_norm_rms_epsilon", 1e-5F);
  set("rope.freq_base", model.architecture == "llama" ? 1e4F : 1e6F);
  if (model.rope_dimensions > 0) set_count("rope.dimension_count", model.rope_dimensions);
  if (!model.rope_scaling.empty()) {
    set("rope.scaling.type", model.rope_scaling);
    set("rope.scaling.factor", float{kRopeStretch});
    set_count("rope.scaling.original_context_length", model.context / kRopeStretch);
  }
  if (model.rope_attention_factor != 1) {
    set("rope.scaling.attn_factor", model.rope_attention_factor);
  }
  add_tiny_vocabulary(metadata, model.vocabulary);
  return metadata;
}

class Tensors {
 public:
  explicit Tensors(const TinyModel& model) : model_(model) {
    const float root_width = std::sqrt(static_cast<float>(model.width));
    add_matrix("token_embd.weight", model.width, model.vocabulary, root_width);
    for (int layer = 0; layer < model.layers; ++layer) {
      add_attention(fmt::format("blk.{}.attn_", layer));
      add_feed_forward(fmt::format("blk.{}.ffn_", layer));
    }
    // Without the signs, a tied head would only ever repeat the last token.
    add_norm("output_norm.weight", model.width, kLogitGain / root_width, /*either_sign=*/true);
    if (!model.tied_head) add_matrix("output.weight", model.width, model.vocabulary, root_width);
    if (model.has_rope_factors) add_rope_factors();
  }

  void write(const std::filesystem::path& path, const gguf::Metadata& metadata) const {
    gguf::Writer writer(path, metadata, declarations_);
    writer.write(data_);
    writer.commit();
  }

 private:
  void add_attention(const std::string& prefix) {
    const int head = head_size(model_);
    const int query_width = model_.heads * head;
    const int key_width = model_.kv_heads * head;
    add_norm(prefix + "norm.weight", model_.width, 1);
    add_matrix(prefix + "q.weight", model_.width, query_width, kQueryAndKeyGain);
    add_matrix(prefix + "k.weight", model_.width, key_width, kQueryAndKeyGain);
    add_matrix(prefix + "v.weight", model_.width, key_width, 1);
    add_matrix(prefix + "output.weight", query_width, model_.width, kAttentionOutputGain);
    if (model_.architecture == "qwen2") {
      add_bias(prefix + "q.bias", query_width);
      add_bias(prefix + "k.bias", key_width);
      add_bias(prefix + "v.bias", key_width);
    } else if (model_.architecture == "qwen3") {
      add_norm(prefix + "q_norm.weight", head, kQueryAndKeyGain);
      add_norm(prefix + "k_norm.weight", head, kQueryAndKeyGain);
    }
  }

  void add_feed_forward(const std::string& prefix) {
    add_norm(prefix + "norm.weight", model_.width, 1);
    add_matrix(prefix + "gate.weight", model_.width, model_.feed_forward, 1);
    add_matrix(prefix + "up.weight", model_.width, model_.feed_forward, 1);
    add_matrix(prefix + "down.weight", model_.feed_forward, model_.width, 1);
  }

  // Llama 3's shape, 1 for the fast pairs and 8 for the slow, but early enough for short prompts.
  void add_rope_factors() {
    std::vector<float> factors(head_size(model_) / 2);
    for (int pair = 0; pair < std::ssize(factors); ++pair) {
      factors[pair] = static_cast<float>(std::clamp(pair - 6, 1, 8));
    }
    add({"rope_freqs.weight", WeightType::kF32, {std::ssize(factors)}},
        std::as_bytes(std::span(factors)));
  }

  // `gain` is the deviation of an output, for inputs whose deviation is 1.
  void add_matrix(const std::string& name, int64_t columns, int64_t rows, float gain) {
    WeightType type =
        model_.type.value_or(kWeightFormats[matrices_++ % std::size(kWeightFormats)].type);
    if (columns % weight_format(type).block_weights != 0) type = WeightType::kQ5_0;
    const float deviation = gain / std::sqrt(static_cast<float>(columns));
    add({name, type, {columns, rows}},
        TinyWeights(model_.seed, name).centred(type, columns * rows, deviation));
  }

  void add_bias(const std::string& name, int64_t size) {
    add({name, WeightType::kF32, {size}},
        TinyWeights(model_.seed, name).centred(WeightType::kF32, size, kBiasDeviation));
  }

  void add_norm(const std::string& name, int64_t size, float gain, bool either_sign = false) {
    add({name, WeightType::kF32, {size}},
        TinyWeights(model_.seed, name).gains(size, gain, either_sign));
  }

  void add(gguf::TensorDeclaration declaration, std::span<const std::byte> data) {
    declarations_.push_back(std::move(declaration));
    data_.insert(data_.end(), data.begin(), data.end());
  }

  const TinyModel& model_;
  std::vector<gguf::TensorDeclaration> declarations_;
  std::vector<std::byte> data_;
  size_t matrices_ = 0;
};

}  // namespace

TinyModel tiny_model(std::string_view architecture, std::string_view type,
                     std::string_view variant) {
  if (architecture != "llama" && architecture != "qwen2" && architecture != "qwen3") {
    fail("unknown architecture '{}'", architecture);
  }
  TinyModel model{.architecture = std::string(architecture), .type = parse_type(std::string(type))};
  for (const Variant& each : kVariants) {
    if (each.name != variant) continue;
    each.apply(model);
    return model;
  }
  fail("unknown variant '{}'", variant);
}

std::vector<std::string_view> tiny_model_variants() {
  std::vector<std::string_view> names;
  for (const Variant& variant : kVariants) names.push_back(variant.name);
  return names;
}

void write_tiny_model(const TinyModel& model, const std::filesystem::path& path) {
  Tensors(model).write(path, make_metadata(model));
}

}  // namespace ternd::test
