#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"

namespace ternd {

// Carries rows from one device to another, which makes the host wait for the first.
class StageTransfer {
 public:
  void carry(Backend& source, Rows from, Backend& target, Rows to) {
    const size_t count = static_cast<size_t>(from.count) * from.width;
    if (values_.size() < count) values_.resize(count);
    const std::span values = std::span(values_).first(count);
    source.download(from.buffer, values);
    target.upload(to.buffer, values);
  }

 private:
  std::vector<float> values_;
};

}  // namespace ternd
