#include <cstdio>  // jpeglib.h needs FILE
#include <vector>

#include "engine/base/error.h"
#include "server/pictures/format_readers.h"

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace ternd::pictures {
namespace {

// Encoders write about ten. Each is a pass over the whole picture, and may take only a few bytes.
constexpr int kMaxScans = 100;

// Adobe's programs, which write nearly all such files, store 255 for no ink.
void inks_to_colours(std::span<uint8_t> row, bool is_inverted) {
  const auto light = [&](uint8_t ink) { return is_inverted ? ink : 255 - ink; };
  for (size_t at = 0; at < row.size(); at += 4) {
    for (size_t ink = at; ink < at + 3; ++ink) {
      row[ink] = static_cast<uint8_t>((light(row[ink]) * light(row[at + 3]) + 127) / 255);
    }
    row[at + 3] = 255;
  }
}

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  void read(std::string_view bytes, Canvas& canvas) {
    call([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
    });
    const auto height = static_cast<int>(jpeg_.image_height);
    if (!canvas.start(static_cast<int>(jpeg_.image_width), height, exif())) return;
    const bool has_inks = jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
    jpeg_.out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBA;
    call([this] { jpeg_start_decompress(&jpeg_); });
    std::vector<uint8_t> pixels(size_t{4} * jpeg_.output_width);
    JSAMPROW rows[] = {pixels.data()};
    for (int row = 0; row < height; ++row) {
      call([&] { jpeg_read_scanlines(&jpeg_, rows, 1); });
      if (has_inks) inks_to_colours(pixels, jpeg_.saw_Adobe_marker != 0);
      canvas.put(row, pixels);
    }
  }

 private:
  std::string_view exif() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif")) return data;
    }
    return {};
  }

  template <typename Calls>
  void call(const Calls& calls) {
    if (!survives(jump_, calls)) fail("it is a damaged or unusual JPEG file ({})", message_);
  }

  static JpegReader& reader_of(j_common_ptr jpeg) {
    return *static_cast<JpegReader*>(jpeg->client_data);
  }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, reader_of(jpeg).message_);
    std::longjmp(reader_of(jpeg).jump_, 1);
  }

  // After these warnings, the library would make pixels up. Cameras' files earn harmless others,
  // and a file of one scan may lack only its last marker.
  static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool loses_pixels =
        code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
        (code == JWRN_JPEG_EOF && reader_of(jpeg).jpeg_.progressive_mode != 0);
    if (level < 0 && loses_pixels) on_error(jpeg);
  }

  static void on_progress(j_common_ptr jpeg) {
    JpegReader& reader = reader_of(jpeg);
    if (reader.jpeg_.input_scan_number <= kMaxScans) return;
    std::snprintf(reader.message_, sizeof reader.message_, "it has over %d scans", kMaxScans);
    std::longjmp(reader.jump_, 1);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  char message_[JMSG_LENGTH_MAX]{};
};

}  // namespace

void read_jpeg(std::string_view bytes, Canvas& canvas) { JpegReader().read(bytes, canvas); }

}  // namespace ternd::pictures
