#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace ternd::checks {

using Values = std::vector<float>;

// An offset that 32 bits cannot hold.
inline constexpr int64_t kFarBytes = int64_t{1} << 32;

// The values are uniform in [-magnitude, magnitude].
Values random_values(int64_t count, uint32_t seed, float magnitude = 1);

Buffer upload_values(Backend& backend, std::span<const float> values);
Rows upload_rows(Backend& backend, std::span<const float> values, int width);
Rows allocate_rows(Backend& backend, int count, int width);
Values download_rows(Backend& backend, Rows rows);

std::unique_ptr<Backend> make_reference();

// These throw a Failure that starts with `what`. NaN is never close.
void expect(bool holds, std::string_view what);
void expect_same_bits(std::string_view what, std::span<const float> got,
                      std::span<const float> wanted);

// `tolerance` is a share of the root mean square of `wanted`, plus that of the value itself.
void expect_close(std::string_view what, std::span<const float> got, std::span<const float> wanted,
                  float tolerance);

// Compares results of float products on tensor cores that should have the same bits. Values beyond
// the tolerance throw a Failure at once. Lesser differences wait for `finish`, which throws
// Inexact, so that they cannot hide a later wrong value.
class RoundingComparison {
 public:
  explicit RoundingComparison(float tolerance) : tolerance_(tolerance) {}

  void compare(std::string_view what, std::span<const float> got, std::span<const float> wanted);
  void finish() const;

 private:
  float tolerance_;
  std::optional<std::string> difference_;
};

// Runs `compute` on the device and on the scalar kernels, and gives the device's result.
Values expect_like_reference(std::string_view what, Backend& device, float tolerance,
                             const std::function<Values(Backend& backend)>& compute);

}  // namespace ternd::checks
