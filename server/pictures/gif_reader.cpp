#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "server/pictures/format_readers.h"

namespace ternd::pictures {
namespace {

using Palette = std::array<std::array<uint8_t, 4>, 256>;

void check_gif(bool is_sound) {
  if (!is_sound) fail("it is a damaged GIF file");
}

int take_gif_bytes(GifFileType* gif, GifByteType* out, int count) {
  std::string_view& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t taken = rest.copy(reinterpret_cast<char*>(out), count);
  rest.remove_prefix(taken);
  return static_cast<int>(taken);
}

// Reads up to the first frame's pixels, and returns the index of its transparent colour.
int reach_first_frame(GifFileType* gif) {
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  GifRecordType type = UNDEFINED_RECORD_TYPE;
  while (DGifGetRecordType(gif, &type) == GIF_OK && type == EXTENSION_RECORD_TYPE) {
    int code = 0;
    GifByteType* block = nullptr;  // its first byte is its length
    check_gif(DGifGetExtension(gif, &code, &block) == GIF_OK);
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
      DGifExtensionToGCB(block[0], block + 1, &control);
    }
    while (block != nullptr) check_gif(DGifGetExtensionNext(gif, &block) == GIF_OK);
  }
  check_gif(type == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif) == GIF_OK);
  return control.TransparentColor;
}

Palette palette_of(const GifFileType& gif, int transparent) {
  const ColorMapObject* map = gif.Image.ColorMap != nullptr ? gif.Image.ColorMap : gif.SColorMap;
  check_gif(map != nullptr);
  Palette palette{};
  for (int i = 0; i < std::min<int>(map->ColorCount, palette.size()); ++i) {
    const GifColorType colour = map->Colors[i];
    if (i != transparent) palette[i] = {colour.Red, colour.Green, colour.Blue, 255};
  }
  return palette;
}

}  // namespace

void read_gif(std::string_view bytes, Canvas& canvas) {
  int error = 0;
  const auto close = [](GifFileType* file) { DGifCloseFile(file, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&bytes, take_gif_bytes, &error),
                                                          close);
  check_gif(gif != nullptr);
  const int transparent = reach_first_frame(gif.get());
  const GifImageDesc& frame = gif->Image;
  check_gif(frame.Width > 0 && frame.Height > 0);
  // As in browsers, a frame that is larger than the screen enlarges it.
  if (!canvas.start(std::max(gif->SWidth, frame.Left + frame.Width),
                    std::max(gif->SHeight, frame.Top + frame.Height))) {
    return;
  }
  const Palette palette = palette_of(*gif, transparent);
  using Passes = std::vector<std::pair<int, int>>;  // the first row and the step of each
  const Passes passes = frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}};
  std::vector<GifPixelType> indices(frame.Width);
  std::vector<uint8_t> pixels(4 * indices.size());
  for (const auto& [first, step] : passes) {
    for (int row = first; row < frame.Height; row += step) {
      check_gif(DGifGetLine(gif.get(), indices.data(), frame.Width) == GIF_OK);
      for (size_t i = 0; i < indices.size(); ++i)
        std::ranges::copy(palette[indices[i]], &pixels[4 * i]);
      canvas.put(frame.Top + row, pixels, frame.Left);
    }
  }
}

}  // namespace ternd::pictures
