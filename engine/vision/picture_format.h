#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/interface/picture.h"
#include "engine/vision/projector_spec.h"

namespace ternd {

struct PicturePart {
  std::string text_before;
  MediaSpan span;  // whose `first` is still 0
};

// What takes a marker's place in a prompt. The texts are the template's, so they spell control
// tokens, and are to be tokenized with the text around them. Each row has the marker's token.
struct PicturePrompt {
  std::vector<PicturePart> parts;
  std::string text_after;
};

// Whether some kind of projector has this token as its marker.
bool is_picture_marker(std::string_view token);

// How a projector sizes a picture, cuts it into parts, and frames those in a prompt.
class PictureFormat {
 public:
  static constexpr int kMaxSideRatio = 200;

  // The limits apply where the number of tokens is free to vary. Throws an Error if they cannot be
  // met.
  explicit PictureFormat(const ProjectorSpec& spec, std::optional<int> least_tokens = {},
                         std::optional<int> most_tokens = {});

  const ProjectorSpec& spec() const { return spec_; }
  int most_tokens() const { return most_tokens_; }  // in one part

  // The control token that a chat template writes for a picture.
  std::string_view marker() const;

  // Does not decode the picture. Throws an Error if it is too narrow.
  PicturePrompt expand(const std::shared_ptr<const Picture>& picture) const;

  // Decodes the picture, and gives the pixels of each of its parts.
  std::vector<Bitmap> prepare(const Picture& picture) const;

 private:
  struct Size {
    int width = 0;
    int height = 0;
  };

  Size resized(const Picture& picture) const;  // before it is cut into tiles
  Size qwen_grid(const Picture& picture) const;
  Size gemma_grid(const Picture& picture) const;
  Size scaled_for_tiles(const Picture& picture) const;
  int token_budget(const Picture& picture) const;
  PicturePrompt expand_tiles(const std::shared_ptr<const Picture>& picture) const;
  MediaSpan span_of(const std::shared_ptr<const Picture>& picture, int part) const;

  ProjectorSpec spec_;
  int least_tokens_ = 0;
  int most_tokens_ = 0;
};

}  // namespace ternd
