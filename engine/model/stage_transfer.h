#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"

namespace ternd {

// Carries rows from one device to another, which makes the host wait for the first.
class StageTransfer {
 public:
  explicit StageTransfer(int64_t most_values) : values_(most_values) {}

  void carry(Backend& source, Rows from, Backend& target, Rows to) {
    const std::span values = std::span(values_).first(static_cast<size_t>(from.count) * from.width);
    source.download(from.buffer, values);
    target.upload(to.buffer, values);
  }

 private:
  std::vector<float> values_;
};

}  // namespace ternd
