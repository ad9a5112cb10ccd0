#include "engine/vision/picture_format.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/message.h"
#include "engine/vision/resize.h"

// The sizes are computed in the order in which transformers computes them, so that they round
// alike.
namespace ternd {
namespace {

struct TokenLimits {
  int least;
  int most;
  int low_detail;
};

constexpr TokenLimits kQwenTokens{64, 4096, 256};
constexpr TokenLimits kGemmaTokens{1, 280, 70};
constexpr int kMaxPartPatches = 1 << 16;

constexpr std::string_view kMarkers[] = {"<|image_pad|>", "<image>", "<start_of_image>",
                                         "<|image|>"};

const TokenLimits& token_limits(const ProjectorSpec& spec) {
  return spec.kind == ProjectorKind::kQwen ? kQwenTokens : kGemmaTokens;
}

ResizeFilter filter_of(ProjectorKind kind) {
  if (kind == ProjectorKind::kIdefics) return ResizeFilter::kLanczos;
  return kind == ProjectorKind::kGemma3v ? ResizeFilter::kBilinear : ResizeFilter::kBicubic;
}

}  // namespace

bool is_picture_marker(std::string_view token) { return std::ranges::count(kMarkers, token) > 0; }

PictureFormat::PictureFormat(const ProjectorSpec& spec, std::optional<int> least_tokens,
                             std::optional<int> most_tokens)
    : spec_(spec) {
  if (spec.fixed_side > 0) {
    const int side = spec.fixed_side / spec.token_side();
    least_tokens_ = most_tokens_ = side * side;
    return;
  }
  const TokenLimits& usual = token_limits(spec);
  most_tokens_ = most_tokens.value_or(std::max(usual.most, least_tokens.value_or(0)));
  least_tokens_ = least_tokens.value_or(std::min(usual.least, most_tokens_));
  if (const int limit = kMaxPartPatches / spec.token_patches();
      most_tokens_ < 1 || most_tokens_ > limit) {
    throw SettingError((most_tokens ? setting::kImageMaxTokens : setting::kImageMinTokens) +
                       fmt::format(" must be from 1 to {} for this projector", limit));
  }
  if (least_tokens_ > most_tokens_) {
    throw SettingError(setting::kImageMinTokens + " is above " + setting::kImageMaxTokens);
  }
}

std::string_view PictureFormat::marker() const { return kMarkers[static_cast<int>(spec_.kind)]; }

int PictureFormat::token_budget(const Picture& picture) const {
  if (!picture.low_detail) return most_tokens_;
  return std::clamp(token_limits(spec_).low_detail, least_tokens_, most_tokens_);
}

// The picture keeps its size if that is within the limits.
PictureFormat::Size PictureFormat::qwen_grid(const Picture& picture) const {
  const double side = spec_.token_side();
  const double area = static_cast<double>(picture.width) * picture.height;
  const int most = token_budget(picture);
  const double tokens =
      std::nearbyint(picture.width / side) * std::nearbyint(picture.height / side);
  const auto count = [&](int pixels) {
    if (tokens > most) return std::floor(pixels / std::sqrt(area / (most * side * side)) / side);
    if (tokens >= least_tokens_) return std::nearbyint(pixels / side);
    return std::ceil(pixels * std::sqrt(least_tokens_ * side * side / area) / side);
  };
  return {static_cast<int>(count(picture.width)), static_cast<int>(count(picture.height))};
}

// Every picture is scaled to fill the budget.
PictureFormat::Size PictureFormat::gemma_grid(const Picture& picture) const {
  const double side = spec_.token_side();
  const double factor = std::sqrt(token_budget(picture) * side * side /
                                  (static_cast<double>(picture.width) * picture.height));
  return {static_cast<int>(factor * picture.width / side),
          static_cast<int>(factor * picture.height / side)};
}

// The longer side is scaled up as well as down, and the other is made even.
PictureFormat::Size PictureFormat::scaled_for_tiles(const Picture& picture) const {
  const int longer = picture.low_detail ? spec_.fixed_side : spec_.tiled_side;
  const double ratio = static_cast<double>(picture.width) / picture.height;
  const auto even = [](double side) { return std::max(round_up(static_cast<int>(side), 2), 1); };
  if (picture.width >= picture.height) return {longer, even(longer / ratio)};
  return {even(longer * ratio), longer};
}

PictureFormat::Size PictureFormat::resized(const Picture& picture) const {
  const int tile = spec_.fixed_side;
  if (spec_.kind == ProjectorKind::kGemma3v) return {tile, tile};
  if (spec_.kind == ProjectorKind::kIdefics) {
    const auto [width, height] = scaled_for_tiles(picture);
    const double ratio = static_cast<double>(width) / height;
    const int longer = round_up(std::max(width, height), tile);
    const auto whole = [&](double side) {
      return round_up(std::max(static_cast<int>(side), 1), tile);
    };
    return width >= height ? Size{longer, whole(longer / ratio)}
                           : Size{whole(longer * ratio), longer};
  }
  Size grid = spec_.kind == ProjectorKind::kQwen ? qwen_grid(picture) : gemma_grid(picture);
  // Rounding a side up can pass a low limit, and the longer side then gives way.
  const int most = token_budget(picture);
  int& shorter = picture.width >= picture.height ? grid.height : grid.width;
  int& longer = picture.width >= picture.height ? grid.width : grid.height;
  shorter = std::clamp(shorter, 1, most);
  longer = std::clamp(longer, 1, most / shorter);
  return {grid.width * spec_.token_side(), grid.height * spec_.token_side()};
}

MediaSpan PictureFormat::span_of(const std::shared_ptr<const Picture>& picture, int part) const {
  const Size whole = resized(*picture);
  const Size size = spec_.fixed_side > 0 ? Size{spec_.fixed_side, spec_.fixed_side} : whole;
  const int columns = size.width / spec_.token_side();
  MediaSpan span{.rows = size.height / spec_.token_side() * columns,
                 .columns = columns,
                 .digest = picture->digest,
                 .picture = picture,
                 .part = part};
  // The digest's other 16 bytes are enough to tell any two files apart.
  const bool is_scaled_less = picture->low_detail && spec_.kind == ProjectorKind::kIdefics;
  uint8_t* next = span.digest.data();
  for (const int number : {part, whole.width, whole.height, is_scaled_less ? 1 : 0}) {
    for (int shift = 0; shift < 32; shift += 8) *next++ ^= static_cast<uint8_t>(number >> shift);
  }
  return span;
}

// The tiles go line by line, and then comes the whole picture in the size of one.
PicturePrompt PictureFormat::expand_tiles(const std::shared_ptr<const Picture>& picture) const {
  const std::string fence = "<fake_token_around_image>";
  const Size size = resized(*picture);
  const int columns = size.width / spec_.fixed_side;
  const int cut = columns * (size.height / spec_.fixed_side);
  const int tiles = cut > 1 ? cut : 0;
  PicturePrompt prompt{.text_after = fence};
  for (int tile = 0; tile < tiles; ++tile) {
    const char* line_end = tile > 0 && tile % columns == 0 ? "\n" : "";
    prompt.parts.push_back({fmt::format("{}{}<row_{}_col_{}>", line_end, fence, tile / columns + 1,
                                        tile % columns + 1),
                            span_of(picture, tile)});
  }
  prompt.parts.push_back(
      {(tiles > 0 ? "\n\n" : "") + fence + "<global-img>", span_of(picture, tiles)});
  return prompt;
}

PicturePrompt PictureFormat::expand(const std::shared_ptr<const Picture>& picture) const {
  const auto [shorter, longer] = std::minmax(picture->width, picture->height);
  if (shorter < 1 || longer > int64_t{kMaxSideRatio} * shorter) {
    fail("it is {} x {} pixels, and one side may be at most {} times the other", picture->width,
         picture->height, kMaxSideRatio);
  }
  switch (spec_.kind) {
    case ProjectorKind::kIdefics: return expand_tiles(picture);
    case ProjectorKind::kGemma3v:
      return {{{"\n\n<start_of_image>", span_of(picture, 0)}}, "<end_of_image>\n\n"};
    case ProjectorKind::kGemma4v: return {{{"<|image>", span_of(picture, 0)}}, "<image|>"};
    default: return {{{"", span_of(picture, 0)}}, ""};
  }
}

std::vector<Bitmap> PictureFormat::prepare(const Picture& picture) const {
  Bitmap whole = picture.decode();
  if (whole.width != picture.width || whole.height != picture.height ||
      whole.rgb.size() != size_t{3} * whole.width * whole.height) {
    fail("a picture's pixels are not of the size that its header gives");
  }
  const ResizeFilter filter = filter_of(spec_.kind);
  const auto resize_to = [&](Size size) {
    whole = resize(std::move(whole), size.width, size.height, filter);
  };
  if (spec_.tiled_side > 0) resize_to(scaled_for_tiles(picture));
  resize_to(resized(picture));

  std::vector<Bitmap> parts;
  if (const int tile = spec_.fixed_side; tile > 0 && std::max(whole.width, whole.height) > tile) {
    for (int top = 0; top < whole.height; top += tile) {
      for (int left = 0; left < whole.width; left += tile) {
        parts.push_back(crop(whole, left, top, tile, tile));
      }
    }
    resize_to({tile, tile});
  }
  parts.push_back(std::move(whole));
  return parts;
}

}  // namespace ternd
