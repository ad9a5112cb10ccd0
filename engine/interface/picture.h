#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/types.h"

namespace ternd {

using PictureDigest = std::array<uint8_t, 32>;

// Upright and opaque: row after row of red, green and blue bytes, without gaps.
struct Bitmap {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;
};

// What is known of a picture without decoding it.
struct Picture {
  PictureDigest digest{};  // SHA-256 of its file
  int width = 0;           // these two are of the upright picture
  int height = 0;
  bool low_detail = false;  // the client asks for few tokens
  // Called only if some rows must be computed, perhaps several times, and never on the engine's
  // thread. Throws an Error.
  std::function<Bitmap()> decode;
};

// Consecutive rows of a prompt that come from a picture. A tiled picture has one for each tile.
struct MediaSpan {
  Position first = 0;
  int rows = 0;            // they go through a grid, line by line
  int columns = 0;         // of that grid
  PictureDigest digest{};  // with one projector, spans of equal digests have equal rows
  std::shared_ptr<const Picture> picture;
  int part = 0;  // among the picture's spans

  Position end() const { return first + rows; }
};

// The encoding of one span. No call waits for the picture's decoding, and neither does the
// destructor. Work is counted in multiply-adds.
class PictureJob {
 public:
  virtual ~PictureJob() = default;

  // Whether decoding and resizing are over, or have failed.
  virtual bool is_ready() const = 0;

  virtual double work_left() const = 0;

  // Does about so much work, but always some, and returns how much once the device has done it.
  // The job must be ready. Its rows have the same bits however the work is cut. Throws an Error if
  // the picture could not be decoded.
  virtual double advance(double work) = 0;

  // Once no work is left: the span's rows, each as wide as the text model.
  virtual std::vector<float> take_rows() = 0;
};

// The scheduler's whole view of a projector. It may share a device with the Runner, so no job may
// advance while a step is in flight. It must outlive its jobs.
class PictureEncoder {
 public:
  virtual ~PictureEncoder() = default;

  // How many jobs may exist at once.
  virtual int lanes() const = 0;

  virtual double work(const MediaSpan& span) const = 0;

  // Returns null if every lane has a job. Another thread calls `on_ready` once the job is ready,
  // unless the job has been destroyed by then. That function must not use the job or the encoder.
  virtual std::unique_ptr<PictureJob> start(const MediaSpan& span,
                                            std::function<void()> on_ready) = 0;
};

}  // namespace ternd
