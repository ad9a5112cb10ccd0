#include "server/pictures/canvas.h"

#include <libexif/exif-data.h>

#include <memory>
#include <new>
#include <string>

namespace ternd::pictures {
namespace {

// Gives EXIF's number for how the picture is stored, from 1 (upright) to 8.
int read_orientation(std::string_view exif) {
  constexpr std::string_view kHeader{"Exif\0\0", 6};
  constexpr size_t kMaxExifBytes = 65535;
  if (exif.empty()) return 1;
  std::string block(exif.substr(0, kMaxExifBytes));
  if (!block.starts_with(kHeader)) block.insert(0, kHeader);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()),
      exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

}  // namespace

bool Canvas::start(int width, int height, std::string_view exif) {
  const int orientation = read_orientation(exif);
  const bool is_transposed = orientation >= 5;
  const bool flips_across =
      orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
  const bool flips_down = orientation == 3 || orientation == 4 || orientation >= 7;
  bitmap_.width = is_transposed ? height : width;
  bitmap_.height = is_transposed ? width : height;
  const ptrdiff_t across = flips_across ? -1 : 1;
  const ptrdiff_t down = flips_down ? -ptrdiff_t{bitmap_.width} : bitmap_.width;
  origin_ =
      (flips_across ? bitmap_.width - 1 : 0) + (flips_down ? -down * (bitmap_.height - 1) : 0);
  row_step_ = is_transposed ? across : down;
  column_step_ = is_transposed ? down : across;
  if (purpose_ == Purpose::kPixels) bitmap_.rgb.assign(size_t{3} * width * height, 255);
  return purpose_ != Purpose::kHeader;
}

void Canvas::put(int row, std::span<const uint8_t> rgba, int first_column, int step) {
  if (purpose_ != Purpose::kPixels) return;
  uint8_t* const rgb = bitmap_.rgb.data();
  ptrdiff_t at = 3 * (origin_ + row * row_step_ + first_column * column_step_);
  const ptrdiff_t stride = 3 * column_step_ * step;
  const uint8_t* const end = rgba.data() + rgba.size();
  for (const uint8_t* pixel = rgba.data(); pixel != end; pixel += 4, at += stride) {
    const int opacity = pixel[3];
    for (int colour = 0; colour < 3; ++colour) {
      rgb[at + colour] = static_cast<uint8_t>(255 - ((255 - pixel[colour]) * opacity + 127) / 255);
    }
  }
}

}  // namespace ternd::pictures
