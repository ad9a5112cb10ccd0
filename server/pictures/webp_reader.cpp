#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "engine/base/error.h"
#include "server/pictures/format_readers.h"

namespace ternd::pictures {
namespace {

[[noreturn]] void refuse_webp() { fail("it is a damaged WebP file"); }

// The view is into the file's bytes.
std::string_view webp_exif(const WebPDemuxer* file) {
  WebPChunkIterator chunk;
  if (WebPDemuxGetChunk(file, "EXIF", 1, &chunk) == 0) return {};
  const std::string_view exif(reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size);
  WebPDemuxReleaseChunkIterator(&chunk);
  return exif;
}

}  // namespace

void read_webp(std::string_view bytes, Canvas& canvas) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(WebPDemux(&data),
                                                                  WebPDemuxDelete);
  if (!file) refuse_webp();
  const auto width = static_cast<int>(WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH));
  const auto height = static_cast<int>(WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT));
  if (!canvas.start(width, height, webp_exif(file.get()))) return;

  WebPIterator frame;
  if (WebPDemuxGetFrame(file.get(), 1, &frame) == 0) refuse_webp();
  const WebPData code = frame.fragment;
  const int left = frame.x_offset;
  const int top = frame.y_offset;
  WebPDemuxReleaseIterator(&frame);
  int columns = 0;
  int rows = 0;
  if (WebPGetInfo(code.bytes, code.size, &columns, &rows) == 0 || left + columns > width ||
      top + rows > height) {
    refuse_webp();
  }
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      WebPDecodeRGBA(code.bytes, code.size, nullptr, nullptr), WebPFree);
  if (!pixels) refuse_webp();
  const size_t row_bytes = size_t{4} * columns;
  for (int row = 0; row < rows; ++row) {
    canvas.put(top + row, {pixels.get() + row * row_bytes, row_bytes}, left);
  }
}

}  // namespace ternd::pictures
