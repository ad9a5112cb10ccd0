#include "server/pictures/picture_file.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "engine/base/error.h"
#include "engine/base/sha256.h"
#include "server/pictures/format_readers.h"

namespace ternd::pictures {
namespace {

void read_any_format(std::string_view bytes, Canvas& canvas) {
  if (bytes.starts_with("\x89PNG")) return read_png(bytes, canvas);
  if (bytes.starts_with("\xff\xd8\xff")) return read_jpeg(bytes, canvas);
  if (bytes.starts_with("GIF8")) return read_gif(bytes, canvas);
  if (bytes.starts_with("RIFF") && bytes.find("WEBP") == 8) return read_webp(bytes, canvas);
  fail("it is not a PNG, JPEG, WebP or GIF file");
}

}  // namespace

PictureFile::PictureFile(std::string bytes, int64_t max_pixels) : bytes_(std::move(bytes)) {
  Canvas canvas(Canvas::Purpose::kHeader);
  read_any_format(bytes_, canvas);
  width_ = canvas.bitmap().width;
  height_ = canvas.bitmap().height;
  if (pixels() == 0) fail("it has no pixels");
  if (pixels() > max_pixels) {
    fail("it is {} x {} pixels, which is more than {} (limits.image_pixels)", width_, height_,
         max_pixels);
  }
  digest_ = sha256_of(bytes_);
}

Bitmap PictureFile::decode() const {
  spdlog::debug("decoding a picture of {} x {} pixels", width_, height_);
  Canvas canvas(Canvas::Purpose::kPixels);
  read_any_format(bytes_, canvas);
  return std::move(canvas.bitmap());
}

void PictureFile::check() const {
  spdlog::debug("checking a picture of {} x {} pixels", width_, height_);
  Canvas canvas(Canvas::Purpose::kCheck);
  read_any_format(bytes_, canvas);
}

std::shared_ptr<const Picture> as_picture(const std::shared_ptr<const PictureFile>& file,
                                          bool low_detail) {
  return std::make_shared<const Picture>(Picture{.digest = file->digest(),
                                                 .width = file->width(),
                                                 .height = file->height(),
                                                 .low_detail = low_detail,
                                                 .decode = [file] { return file->decode(); }});
}

}  // namespace ternd::pictures
