#include "engine/vision/projector_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "engine/architectures/model_keys.h"
#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "kernels/backend.h"

namespace ternd {
namespace {

constexpr std::string_view kProjectorNames[] = {"qwen3vl_merger", "idefics3", "gemma3", "gemma4v"};

// Far above any real projector's.
constexpr int kMaxTowerWidth = 1 << 14;
constexpr int kMaxPatchSide = 64;
constexpr int kMaxMerge = 8;
constexpr int kMaxPictureSide = 4096;
constexpr int kMaxSidePatches = 256;
constexpr int kMaxSideTiles = 6;  // the vocabulary names no more

ProjectorKind read_projector_kind(const gguf::Metadata& metadata) {
  std::optional<std::string> name = metadata.string("clip.projector_type");
  if (!name || name->empty()) name = metadata.string("clip.vision.projector_type");
  if (!name || !metadata.boolean("clip.has_vision_encoder").value_or(true)) {
    fail("the file has no encoder for pictures");
  }
  const auto* found = std::ranges::find(kProjectorNames, *name);
  if (found == std::end(kProjectorNames)) {
    fail("its type is {}; the supported ones are {}", quote(*name),
         fmt::join(kProjectorNames, ", "));
  }
  return static_cast<ProjectorKind>(found - kProjectorNames);
}

void refuse_deepstack(const gguf::Metadata& metadata) {
  const auto* layers =
      std::get_if<std::vector<bool>>(metadata.find("clip.vision.is_deepstack_layers"));
  if (layers == nullptr || std::count(layers->begin(), layers->end(), true) == 0) return;
  fail("it has deepstack layers, as Qwen3-VL's does, and those are not supported");
}

std::array<float, 3> read_colours(const ModelKeys& keys, std::string_view key, float least) {
  const std::vector<float>* values = keys.metadata().floats(keys.name(key));
  const auto is_sound = [&](float value) { return std::isfinite(value) && value >= least; };
  if (values == nullptr || values->size() != 3 || !std::ranges::all_of(*values, is_sound)) {
    fail("{} must be three numbers of at least {}", keys.name(key), least);
  }
  return {(*values)[0], (*values)[1], (*values)[2]};
}

void read_picture_sizes(const ModelKeys& keys, ProjectorSpec& spec) {
  using enum ProjectorKind;
  spec.patch_side = keys.count("patch_size", kMaxPatchSide);
  const int usual_merge = spec.kind == kGemma3v ? 4 : spec.kind == kGemma4v ? 3 : 2;
  spec.merge = keys.count(spec.kind == kQwen ? "spatial_merge_size" : "projector.scale_factor",
                          kMaxMerge, usual_merge);
  if (spec.kind == kQwen || spec.kind == kGemma4v) return;
  spec.fixed_side =
      keys.count("image_size", std::min(kMaxPictureSide, kMaxSidePatches * spec.patch_side));
  // A tower passes over the pixels that fill no whole patch.
  if (spec.fixed_side < spec.token_side() || spec.fixed_side / spec.patch_side % spec.merge != 0) {
    fail("a side of {} pixels does not divide into tokens of {}", spec.fixed_side,
         spec.token_side());
  }
  if (spec.kind != kIdefics) return;
  // Early files lack the key, and are not tiled.
  spec.tiled_side =
      keys.count("preproc_image_size", std::min(kMaxPictureSide, kMaxSideTiles * spec.fixed_side),
                 spec.fixed_side);
}

void check_tower_sizes(const ProjectorSpec& spec) {
  constexpr int kMultiple = Backend::kEncoderWidthMultiple;
  if (spec.width % kMultiple != 0 || spec.feed_forward % kMultiple != 0) {
    fail("its widths are {} and {}, and must be multiples of {}", spec.width, spec.feed_forward,
         kMultiple);
  }
  if (spec.width % (spec.heads * Backend::kTowerHeadMultiple) != 0 ||
      spec.head_size() > Backend::kMaxEncoderHeadSize) {
    fail("it has {} heads in a width of {}, but a head must be a multiple of {} up to {}",
         spec.heads, spec.width, Backend::kTowerHeadMultiple, Backend::kMaxEncoderHeadSize);
  }
}

}  // namespace

bool is_projector(const gguf::File& file) {
  return file.metadata().string("general.architecture") == "clip";
}

ProjectorSpec read_projector_spec(const gguf::File& file) {
  const gguf::Metadata& metadata = file.metadata();
  if (!is_projector(file)) {
    fail(
        "the file's architecture is {}, but a projector's is 'clip'; its name usually has 'mmproj'",
        quote(metadata.string("general.architecture").value_or("")));
  }
  const ModelKeys keys(metadata, "clip.vision");
  ProjectorSpec spec{.kind = read_projector_kind(metadata),
                     .layers = keys.count("block_count", ModelKeys::kMaxLayers),
                     .width = keys.count("embedding_length", kMaxTowerWidth),
                     .heads = keys.count("attention.head_count", ModelKeys::kMaxHeads),
                     .feed_forward = keys.count("feed_forward_length", ModelKeys::kMaxWidth),
                     .epsilon = static_cast<float>(keys.positive("attention.layer_norm_epsilon")),
                     .model_width = keys.count("projection_dim", ModelKeys::kMaxWidth)};
  refuse_deepstack(metadata);
  check_tower_sizes(spec);
  read_picture_sizes(keys, spec);
  if (spec.kind == ProjectorKind::kGemma4v) {
    // Its keys leave values from 0 to 1, which the tower itself then spreads from -1 to 1.
    spec.means = spec.deviations = {0.5F, 0.5F, 0.5F};
  } else {
    spec.means = read_colours(keys, "image_mean", 0);
    spec.deviations = read_colours(keys, "image_std", 1e-3F);
  }
  return spec;
}

std::string_view projector_name(ProjectorKind kind) {
  return kProjectorNames[static_cast<int>(kind)];
}

std::string to_string(const ProjectorSpec& spec) {
  return fmt::format(
      "{}: {} layers of width {}, a token for {} x {} pixels, for a model of width {}",
      projector_name(spec.kind), spec.layers, spec.width, spec.token_side(), spec.token_side(),
      spec.model_width);
}

}  // namespace ternd
