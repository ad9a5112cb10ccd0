#include "engine/vision/picture_preparer.h"

#include <new>
#include <utility>

#include "engine/base/error.h"
#include "kernels/check.h"

namespace ternd {

PicturePreparer::PicturePreparer(const PictureFormat& format)
    : format_(format), thread_([this] { serve(); }) {}

PicturePreparer::~PicturePreparer() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_changed_.notify_one();
  thread_.join();
}

void PicturePreparer::request(const MediaSpan& span, std::function<void()> on_ready) {
  const std::lock_guard lock(mutex_);
  request_ = std::make_shared<const Request>(Request{span.picture, span.part, std::move(on_ready)});
  result_.reset();
  has_changed_.notify_one();
}

void PicturePreparer::cancel() {
  const std::lock_guard lock(mutex_);
  request_.reset();
  result_.reset();
}

bool PicturePreparer::is_ready() const {
  const std::lock_guard lock(mutex_);
  return result_.has_value();
}

const Bitmap& PicturePreparer::pixels() const {
  const std::lock_guard lock(mutex_);
  TERND_CHECK(result_.has_value());
  if (result_->failure) std::rethrow_exception(result_->failure);
  return result_->pixels;
}

void PicturePreparer::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_changed_.wait(lock, [&] { return is_stopping_ || (request_ && !result_); });
    if (is_stopping_) return;
    const std::shared_ptr<const Request> request = request_;
    lock.unlock();
    Result result = prepare(*request);
    lock.lock();
    if (request != request_) continue;
    result_ = std::move(result);
    if (request->on_ready) request->on_ready();
  }
}

PicturePreparer::Result PicturePreparer::prepare(const Request& request) try {
  if (kept_picture_.lock() != request.picture || kept_parts_.empty()) {
    kept_parts_.clear();
    kept_parts_ = format_.prepare(*request.picture);
    kept_picture_ = request.picture;
  }
  Result result{kept_parts_.at(request.part)};
  if (request.part + 1 == std::ssize(kept_parts_)) kept_parts_.clear();
  return result;
} catch (const std::bad_alloc&) {
  return {.failure = std::make_exception_ptr(Error("memory ran out while a picture was decoded"))};
} catch (const std::exception& error) {
  return {.failure = std::make_exception_ptr(Error(error.what()))};
}

}  // namespace ternd
