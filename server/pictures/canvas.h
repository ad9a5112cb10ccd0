#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/interface/picture.h"

namespace ternd::pictures {

// Takes a file's pixels as they are stored, and lays them upright on white. So a picture is held
// only once, however it is turned.
class Canvas {
 public:
  enum class Purpose { kHeader, kCheck, kPixels };  // only the last keeps pixels

  explicit Canvas(Purpose purpose) : purpose_(purpose) {}

  // A reader calls this once it has the header, and stops if it returns false. `exif` is the
  // file's EXIF block, with or without its leading "Exif", or is empty.
  bool start(int width, int height, std::string_view exif = {});

  // Puts pixels of four bytes (red, green, blue, opacity) into a stored row, `step` columns apart.
  void put(int row, std::span<const uint8_t> rgba, int first_column = 0, int step = 1);

  Bitmap& bitmap() { return bitmap_; }

 private:
  Purpose purpose_;
  Bitmap bitmap_;
  // A stored pixel goes to the bitmap's pixel origin_ + row * row_step_ + column * column_step_.
  ptrdiff_t origin_ = 0;
  ptrdiff_t row_step_ = 0;
  ptrdiff_t column_step_ = 0;
};

}  // namespace ternd::pictures
