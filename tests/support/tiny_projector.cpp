#include "tests/support/tiny_projector.h"

#include <cmath>
#include <future>

#include "engine/base/error.h"
#include "engine/gguf/writer.h"
#include "tests/support/tiny_model.h"
#include "tests/support/tiny_weights.h"

namespace ternd::test {
namespace {

// The tensors' names and shapes are independent of the product's on purpose.
class ProjectorWriter {
 public:
  explicit ProjectorWriter(const TinyProjector& projector) : tower_(projector) {}

  void write(const std::filesystem::path& path) {
    add_patches();
    for (int layer = 0; layer < tower_.layers; ++layer) add_layer(fmt::format("v.blk.{}.", layer));
    add_output();
    gguf::Writer writer(path, keys(), declarations_);
    writer.write(data_);
    writer.commit();
  }

 private:
  using Shape = std::vector<int64_t>;

  gguf::Metadata keys() const {
    gguf::Metadata metadata;
    const auto count = [&](const std::string& key, uint32_t value) {
      metadata.set("clip.vision." + key, value);
    };
    metadata.set("general.architecture", std::string("clip"));
    metadata.set("clip.has_vision_encoder", true);
    metadata.set(is_gemma4_ ? "clip.vision.projector_type" : "clip.projector_type", tower_.type);
    metadata.set("clip.use_gelu", true);
    count("embedding_length", width_);
    count("feed_forward_length", tower_.feed_forward);
    count("block_count", tower_.layers);
    count("attention.head_count", tower_.heads);
    count("patch_size", patch_);
    count("image_size", patch_ * side_);
    count("projection_dim", tower_.model_width);
    metadata.set("clip.vision.attention.layer_norm_epsilon", 1e-6F);
    metadata.set("clip.vision.image_mean",
                 is_gemma4_ ? std::vector{0.0F, 0.0F, 0.0F} : std::vector{0.5F, 0.45F, 0.4F});
    metadata.set("clip.vision.image_std",
                 is_gemma4_ ? std::vector{1.0F, 1.0F, 1.0F} : std::vector{0.5F, 0.3F, 0.4F});
    if (is_qwen_) {
      count("spatial_merge_size", 2);
      metadata.set("clip.vision.is_deepstack_layers", std::vector<bool>(tower_.layers));
    }
    if (tower_.type == "idefics3") {
      count("projector.scale_factor", 4);
      count("preproc_image_size", 2 * patch_ * side_);
    }
    return metadata;
  }

  void add(const std::string& name, WeightType type, const Shape& shape,
           std::span<const std::byte> data) {
    declarations_.push_back({name, type, shape});
    data_.insert(data_.end(), data.begin(), data.end());
  }

  void add_random(const std::string& name, const Shape& shape, float deviation,
                  WeightType type = WeightType::kF32) {
    int64_t count = 1;
    for (const int64_t extent : shape) count *= extent;
    add(name, type, shape, TinyWeights(1, name).centred(type, count, deviation));
  }

  void add_gains(const std::string& name, int count, float gain = 1) {
    add(name, WeightType::kF32, {count}, TinyWeights(1, name).gains(count, gain, false));
  }

  void add_norm(const std::string& name) {
    add_gains(name + ".weight", width_);
    if (!is_gemma4_) add_random(name + ".bias", {width_}, 0.2F);
  }

  void add_weights(const std::string& name, int rows, int columns) {
    const bool fits = columns % weight_format(tower_.matrices).block_weights == 0;
    add_random(name + ".weight", {columns, rows}, 1 / std::sqrt(static_cast<float>(columns)),
               fits ? tower_.matrices : WeightType::kF16);
  }

  void add_matrix(const std::string& name, int rows, int columns) {
    add_weights(name, rows, columns);
    if (!is_gemma4_) return add_random(name + ".bias", {rows}, 0.2F);
    if (!tower_.is_clamped) return;
    // llama.cpp clamps an input in place, so the matrices that share one have the same limits.
    const float limits[] = {columns == width_ ? -1.4F : -0.3F, columns == width_ ? 1.7F : 0.9F};
    add(name + ".input_min", WeightType::kF32, {1}, std::as_bytes(std::span(limits, 1)));
    add(name + ".input_max", WeightType::kF32, {1}, std::as_bytes(std::span(limits + 1, 1)));
    add_gains(name + ".output_min", 1, -1.5F);
    add_gains(name + ".output_max", 1, 1.5F);
  }

  void add_patches() {
    const Shape shape{patch_, patch_, 3, width_};
    add_random("v.patch_embd.weight", shape, 0.04F);
    if (is_qwen_) add_random("v.patch_embd.weight.1", shape, 0.04F);
    if (!is_gemma4_) add_random("v.patch_embd.bias", {width_}, 0.2F);
    add_random("v.position_embd.weight",
               is_gemma4_ ? Shape{width_, 4096, 2} : Shape{width_, int64_t{side_} * side_}, 0.5F);
  }

  void add_layer(const std::string& prefix) {
    add_norm(prefix + "ln1");
    if (is_qwen_) {
      add_matrix(prefix + "attn_qkv", 3 * width_, width_);
    } else {
      for (const char* name : {"attn_q", "attn_k", "attn_v"}) {
        add_matrix(prefix + name, width_, width_);
      }
    }
    add_matrix(prefix + "attn_out", width_, width_);
    add_norm(prefix + "ln2");
    const size_t first = declarations_.size();
    add_matrix(prefix + "ffn_up", tower_.feed_forward, width_);
    add_matrix(prefix + "ffn_down", width_, tower_.feed_forward);
    for (size_t i = first; i < first + 2 && tower_.has_swapped_names; ++i) {
      std::swap(declarations_[i].name, declarations_[i + 2].name);
    }
    if (!is_gemma4_) return;
    add_matrix(prefix + "ffn_gate", tower_.feed_forward, width_);
    add_gains(prefix + "attn_q_norm.weight", tower_.head_size, 0.5F);
    add_gains(prefix + "attn_k_norm.weight", tower_.head_size, 0.5F);
    add_norm(prefix + "attn_post_norm");
    add_norm(prefix + "ffn_post_norm");
  }

  void add_output() {
    if (!is_gemma4_) add_norm("v.post_ln");
    if (is_qwen_) {
      add_matrix("mm.0", 4 * width_, 4 * width_);
      add_matrix("mm.2", tower_.model_width, 4 * width_);
    } else if (tower_.type == "idefics3") {
      add_weights("mm.model.fc", tower_.model_width, 16 * width_);
    } else if (tower_.type == "gemma3") {
      add_gains("mm.soft_emb_norm.weight", width_);
      add_weights("mm.input_projection", width_, tower_.model_width);
    } else {
      add_weights("mm.input_projection", tower_.model_width, width_);
      if (!tower_.is_standardised) return;
      add_random("v.std_bias", {width_}, 10);
      add_gains("v.std_scale", width_, 0.1F);
    }
  }

  const TinyProjector& tower_;
  const bool is_qwen_ = tower_.type == "qwen3vl_merger";
  const bool is_gemma4_ = tower_.type == "gemma4v";
  const int width_ = tower_.heads * tower_.head_size;
  const int patch_ = tower_.type == "gemma3" ? 14 : 16;
  const int side_ = tower_.type == "gemma3" ? 16 : 8;  // of the table of positions
  std::vector<gguf::TensorDeclaration> declarations_;
  std::vector<std::byte> data_;
};

}  // namespace

TinyProjector tiny_projector(std::string_view type, std::string_view matrices,
                             std::string_view variant) {
  TinyProjector projector{std::string(type), tiny_model("llama", matrices).types.front()};
  // Quantized rows must be whole blocks.
  if (weight_format(projector.matrices).is_quantized()) projector.head_size = 64;
  if (variant == "unclamped") {
    projector.is_clamped = projector.is_standardised = false;
  } else if (variant == "swapped-names") {
    projector.has_swapped_names = true;
  } else if (variant == "real-width") {
    projector.layers = 4;
    projector.heads = 16;
    projector.head_size = 72;
    projector.feed_forward = 4304;
  } else if (variant != "plain") {
    fail("unknown variant '{}'", variant);
  }
  return projector;
}

void write_tiny_projector(const TinyProjector& projector, const std::filesystem::path& path) {
  ProjectorWriter(projector).write(path);
}

void add_picture_tokens(gguf::Metadata& metadata, std::string_view architecture) {
  constexpr int32_t kControl = 3;
  std::vector<std::string> tokens = *metadata.strings("tokenizer.ggml.tokens");
  auto types = std::get<std::vector<int32_t>>(*metadata.find("tokenizer.ggml.token_type"));
  size_t id = tokens.size();
  for (const char* token : {"<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<image>",
                            "<fake_token_around_image>", "<global-img>", "<start_of_image>",
                            "<end_of_image>", "<|image|>", "<|image>", "<image|>"}) {
    tokens[--id] = token;
    types[id] = kControl;
  }
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));

  std::string marker = "<image>";
  if (architecture.starts_with("qwen35")) marker = "<|vision_start|><|image_pad|><|vision_end|>";
  if (architecture == "gemma3") marker = "<start_of_image>";
  if (architecture == "gemma4") marker = "<|image|>";
  metadata.set("tokenizer.chat_template",
               "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
               "{% if message.content is string %}{{ message.content }}{% else %}"
               "{% for part in message.content %}{% if part.type == 'image' %}" +
                   marker +
                   "{% else %}{{ part.text }}{% endif %}{% endfor %}{% endif %}"
                   "{{ '<|im_end|>\\n' }}{% endfor %}"
                   "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}");
}

Bitmap pattern_bitmap(int width, int height, int seed) {
  Bitmap bitmap{width, height};
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const int square = (x / 11 + y / 7) % 2 * 255;
      for (const int colour : {3 * x + y + 50 * seed, x * y / 16 + 5 * y, square}) {
        bitmap.rgb.push_back(static_cast<uint8_t>(colour));
      }
    }
  }
  return bitmap;
}

std::shared_ptr<Picture> pattern_picture(int width, int height, int seed) {
  auto picture = std::make_shared<Picture>(Picture{.width = width, .height = height, .decode = [=] {
                                                     return pattern_bitmap(width, height, seed);
                                                   }});
  const auto bytes = TinyWeights(seed, fmt::format("{}x{}", width, height)).gains(8, 1, true);
  for (size_t i = 0; i < picture->digest.size(); ++i) {
    picture->digest[i] = static_cast<uint8_t>(bytes[i]);
  }
  return picture;
}

std::unique_ptr<PictureJob> start_and_wait(PictureEncoder& encoder, const MediaSpan& span) {
  const auto ready = std::make_shared<std::promise<void>>();
  std::future<void> is_ready = ready->get_future();
  std::unique_ptr<PictureJob> job = encoder.start(span, [ready] { ready->set_value(); });
  is_ready.wait();
  return job;
}

std::vector<float> encode_span(PictureEncoder& encoder, const MediaSpan& span, double piece_work) {
  const std::unique_ptr<PictureJob> job = start_and_wait(encoder, span);
  while (job->work_left() > 0) job->advance(piece_work);
  return job->take_rows();
}

}  // namespace ternd::test
