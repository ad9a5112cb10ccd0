#pragma once

// server/pictures turns a PNG, JPEG, WebP or GIF file into pixels. Each format's own library
// decodes it (format_readers.h) onto a Canvas. PictureChecker finds damage before a request is
// accepted, and shares the memory for that among tenants.

#include <cstdint>
#include <memory>
#include <string>

#include "engine/interface/picture.h"

namespace ternd::pictures {

// A picture whose header has been read. Immutable, and safe to use from many threads.
class PictureFile {
 public:
  // The bytes say which format it is. Throws an Error if they are of none, if the header is
  // damaged, or if it gives more than `max_pixels`. Each message is about "it".
  PictureFile(std::string bytes, int64_t max_pixels);

  const PictureDigest& digest() const { return digest_; }
  int width() const { return width_; }  // these two are of the upright picture
  int height() const { return height_; }
  int64_t pixels() const { return int64_t{width_} * height_; }

  // Gives the first frame, upright and on white. Both throw an Error if the file is damaged.
  Bitmap decode() const;
  void check() const;  // decodes it, and keeps no pixels

 private:
  std::string bytes_;
  PictureDigest digest_{};
  int width_ = 0;
  int height_ = 0;
};

// The picture as the engine takes it, which keeps the file.
std::shared_ptr<const Picture> as_picture(const std::shared_ptr<const PictureFile>& file,
                                          bool low_detail = false);

}  // namespace ternd::pictures
