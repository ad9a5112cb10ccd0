#include "server/http/content_coding.h"

#define ZLIB_CONST
#include <fmt/core.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <functional>
#include <memory>
#include <new>

#include "engine/base/values.h"
#include "server/http/handler.h"

namespace ternd::http {
namespace {

using Sink = std::function<void(std::string_view)>;
using Block = std::array<char, 64 << 10>;

constexpr const char* kCutShort = "it ends too soon";

[[noreturn]] void refuse_damaged(const char* cause) {
  throw Refusal{400, "invalid_http",
                fmt::format("The body is not compressed as Content-Encoding says: {}.", cause)};
}

void decode_gzip(std::string_view body, const Sink& sink) {
  constexpr int kEitherHeader = 32;  // gzip's, or that of zlib, which HTTP calls deflate
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(body.data()),
                  .avail_in = static_cast<uInt>(body.size())};
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end(&stream, inflateEnd);
  Block block;
  for (int status = Z_OK; status != Z_STREAM_END || stream.avail_in > 0;) {
    if (status == Z_STREAM_END) inflateReset(&stream);  // another member follows
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      refuse_damaged(stream.msg != nullptr ? stream.msg : kCutShort);
    }
    sink({block.data(), block.size() - stream.avail_out});
  }
}

void decode_zstd(std::string_view body, const Sink& sink) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> stream(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!stream) throw std::bad_alloc();
  ZSTD_inBuffer input{body.data(), body.size(), 0};
  Block block;
  for (size_t awaited = 1; awaited > 0 || input.pos < input.size;) {
    ZSTD_outBuffer output{block.data(), block.size(), 0};
    awaited = ZSTD_decompressStream(stream.get(), &output, &input);
    if (ZSTD_isError(awaited) != 0) refuse_damaged(ZSTD_getErrorName(awaited));
    if (awaited > 0 && input.pos == input.size && output.pos == 0) refuse_damaged(kCutShort);
    sink({block.data(), output.pos});
  }
}

void decode_into(Coding coding, std::string_view body, const Sink& sink) {
  switch (coding) {
    case Coding::kIdentity: return sink(body);
    case Coding::kGzip: return decode_gzip(body, sink);
    case Coding::kZstd: return decode_zstd(body, sink);
  }
}

}  // namespace

Coding parse_coding(std::string_view name) {
  const std::string word = lower_case(name);
  // Some clients put the character set there.
  if (word.empty() || word == "identity" || word == "utf-8") return Coding::kIdentity;
  if (word == "gzip" || word == "x-gzip" || word == "deflate") return Coding::kGzip;
  if (word == "zstd") return Coding::kZstd;
  throw Refusal{415, "unsupported_encoding",
                fmt::format("Content-Encoding may be gzip, deflate or zstd, not '{}'.", name)};
}

size_t decoded_size(Coding coding, std::string_view body, size_t limit) {
  size_t size = 0;
  decode_into(coding, body, [&](std::string_view part) {
    size += part.size();
    if (size <= limit) return;
    throw Refusal{
        413, "request_too_large",
        fmt::format("The body exceeds {} bytes once decompressed (limits.body_size).", limit)};
  });
  return size;
}

std::string decode(Coding coding, std::string_view body, size_t size) {
  std::string text;
  text.reserve(size);
  decode_into(coding, body, [&](std::string_view part) { text += part; });
  return text;
}

}  // namespace ternd::http
