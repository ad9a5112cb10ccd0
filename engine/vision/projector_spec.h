#pragma once

// engine/vision turns a picture into rows of a prompt. A projector's file (projector_spec.h) says
// how a picture is sized and framed (picture_format.h), and holds the weights of a tower (tower.h),
// which the scheduler runs a piece at a time (picture_runner.h).

#include <array>
#include <string>
#include <string_view>

#include "engine/gguf/file.h"

namespace ternd {

enum class ProjectorKind { kQwen, kIdefics, kGemma3v, kGemma4v };

// A tower is a transformer over square patches of pixels. A token comes from a square of patches.
struct ProjectorSpec {
  ProjectorKind kind = ProjectorKind::kQwen;
  int layers = 0;
  int width = 0;
  int heads = 0;
  int feed_forward = 0;
  float epsilon = 0;
  int model_width = 0;  // of the rows that it gives
  int patch_side = 0;   // in pixels
  int merge = 0;        // the side of a token, in patches
  int fixed_side = 0;   // in pixels, if the tower takes only squares of one size
  int tiled_side = 0;   // a picture's longer side before it is cut into such squares, if it is
  // A colour's value is (byte / 255 - mean) / deviation.
  std::array<float, 3> means{};
  std::array<float, 3> deviations{};

  int head_size() const { return width / heads; }
  int token_patches() const { return merge * merge; }
  int token_side() const { return merge * patch_side; }
  int patch_values() const { return 3 * patch_side * patch_side; }

  bool rotates() const { return fixed_side == 0; }  // queries and keys, by their patch's place
  bool pools() const { return kind == ProjectorKind::kGemma3v || kind == ProjectorKind::kGemma4v; }
};

bool is_projector(const gguf::File& file);

// Reads the keys. Throws an Error for a file that is no projector, or an unsupported one.
ProjectorSpec read_projector_spec(const gguf::File& file);

std::string_view projector_name(ProjectorKind kind);  // as in the file

// One line for the user.
std::string to_string(const ProjectorSpec& spec);

}  // namespace ternd
