#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/vision/picture_format.h"
#include "kernels/weight_format.h"

namespace ternd::test {

inline constexpr std::string_view kProjectorTypes[] = {"qwen3vl_merger", "idefics3", "gemma3",
                                                       "gemma4v"};

// A projector of random weights that is the same file on every machine. idefics3 has tiles of 128
// pixels and 4 tokens, two to a side, and gemma3 takes 224 pixels as 16 tokens.
struct TinyProjector {
  std::string type = "qwen3vl_merger";
  WeightType matrices = WeightType::kF16;
  int model_width = 256;
  int layers = 2;
  int heads = 2;
  int head_size = 72;
  int feed_forward = 176;
  bool is_clamped = true;  // these two are gemma4v's
  bool is_standardised = true;
  bool has_swapped_names = false;  // as early files have for ffn_up and ffn_down
};

// The variants are "plain", "unclamped", "swapped-names", and "real-width", which has the shapes of
// four of the large towers' layers.
TinyProjector tiny_projector(std::string_view type, std::string_view matrices,
                             std::string_view variant = "plain");

void write_tiny_projector(const TinyProjector& projector, const std::filesystem::path& path);

// Gives the last of a tiny model's unused tokens the spellings of every projector's markers, and
// sets a ChatML template that writes those of the architecture's own projector.
void add_picture_tokens(gguf::Metadata& metadata, std::string_view architecture);

// Ramps and edges that differ in each colour. tests/tools/vision.py draws the same.
Bitmap pattern_bitmap(int width, int height, int seed = 0);
std::shared_ptr<Picture> pattern_picture(int width, int height, int seed = 0);

// Returns once the job is ready. A lane must be free.
std::unique_ptr<PictureJob> start_and_wait(PictureEncoder& encoder, const MediaSpan& span);

// Encodes a span in pieces of so much work.
std::vector<float> encode_span(PictureEncoder& encoder, const MediaSpan& span, double piece_work);

}  // namespace ternd::test
