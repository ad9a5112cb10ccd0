#include <png.h>

#include <cstdio>
#include <new>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/pictures/format_readers.h"

namespace ternd::pictures {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  void read(Canvas& canvas) {
    if (info_ == nullptr) throw std::bad_alloc();
    read_header();
    const auto width = static_cast<int>(png_get_image_width(png_, info_));
    const auto height = static_cast<int>(png_get_image_height(png_, info_));
    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_size, &exif);
    if (!canvas.start(width, height, {reinterpret_cast<const char*>(exif), exif_size})) return;
    call([this] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 255, PNG_FILLER_AFTER);
      png_read_update_info(png_, info_);
    });
    row_.resize(png_get_rowbytes(png_, info_));
    if (png_get_interlace_type(png_, info_) == PNG_INTERLACE_NONE) {
      for (int row = 0; row < height; ++row) canvas.put(row, next_row());
      return;
    }
    for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; ++pass) {
      const size_t columns = PNG_PASS_COLS(width, pass);
      for (int row = PNG_PASS_START_ROW(pass); columns > 0 && row < height;
           row += PNG_PASS_ROW_OFFSET(pass)) {
        canvas.put(row, next_row().first(4 * columns), PNG_PASS_START_COL(pass),
                   PNG_PASS_COL_OFFSET(pass));
      }
    }
  }

 private:
  // Other chunks are skipped unread, since compressed text may swell a thousandfold.
  void read_header() {
    call([this] {
      png_set_read_fn(png_, this, take_bytes);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png_, info_);
    });
  }

  std::span<const uint8_t> next_row() {
    call([this] { png_read_row(png_, row_.data(), nullptr); });
    return row_;
  }

  template <typename Calls>
  void call(const Calls& calls) {
    if (!survives(jump_, calls)) fail("it is a damaged PNG file ({})", printable(message_));
  }

  static void take_bytes(png_structp png, png_bytep out, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it ends too soon");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), count));
  }

  [[noreturn]] static void on_error(png_structp png, png_const_charp message) {
    auto* reader = static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader->message_, sizeof reader->message_, "%s", message);
    std::longjmp(reader->jump_, 1);
  }

  static void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::string_view rest_;
  std::jmp_buf jump_{};
  char message_[128]{};
  png_structp png_;
  png_infop info_;
  std::vector<uint8_t> row_;
};

}  // namespace

void read_png(std::string_view bytes, Canvas& canvas) { PngReader(bytes).read(canvas); }

}  // namespace ternd::pictures
