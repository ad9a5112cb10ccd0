#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/vision/picture_format.h"

namespace ternd {

// A thread that decodes and resizes one picture at a time, so that the engine's never has to. It
// keeps a tiled picture's parts until the last has been asked for. Only the destructor waits.
class PicturePreparer {
 public:
  explicit PicturePreparer(const PictureFormat& format);
  ~PicturePreparer();

  // Takes the place of any earlier request.
  void request(const MediaSpan& span, std::function<void()> on_ready);
  // Once this returns, `on_ready` is not called.
  void cancel();

  bool is_ready() const;
  // Once it is ready: the span's pixels, which last until the next call of the two above. Throws an
  // Error if the picture could not be decoded.
  const Bitmap& pixels() const;

 private:
  struct Request {
    std::shared_ptr<const Picture> picture;
    int part = 0;
    std::function<void()> on_ready;
  };

  struct Result {
    Bitmap pixels;
    std::exception_ptr failure;
  };

  void serve();
  Result prepare(const Request& request);

  const PictureFormat format_;

  // Only the thread uses these two.
  std::weak_ptr<const Picture> kept_picture_;
  std::vector<Bitmap> kept_parts_;

  mutable std::mutex mutex_;
  std::condition_variable has_changed_;
  std::shared_ptr<const Request> request_;
  std::optional<Result> result_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace ternd
