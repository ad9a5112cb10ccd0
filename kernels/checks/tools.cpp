#include "kernels/checks/tools.h"

#include <bit>
#include <cmath>
#include <random>
#include <sstream>

#include "kernels/checks/check.h"
#include "kernels/cpu/cpu_backend.h"

namespace ternd::checks {
namespace {

[[noreturn]] void fail_at(std::string_view what, size_t index, float got, float wanted) {
  std::ostringstream message;
  message.precision(9);
  message << what << ": value " << index << " is " << got << ", not " << wanted;
  throw Failure(message.str());
}

void expect_same_size(std::string_view what, size_t got, size_t wanted) {
  expect(got == wanted && got > 0, std::string(what) + ": " + std::to_string(got) +
                                       " values against " + std::to_string(wanted));
}

}  // namespace

Values random_values(int64_t count, uint32_t seed, float magnitude) {
  std::mt19937 generator(seed);
  Values values(count);
  for (float& value : values) value = (static_cast<float>(generator()) * 0x1p-31F - 1) * magnitude;
  return values;
}

Buffer upload_values(Backend& backend, std::span<const float> values) {
  const Buffer buffer = backend.allocate(static_cast<int64_t>(values.size_bytes()));
  backend.upload(buffer, values);
  return buffer;
}

Rows upload_rows(Backend& backend, std::span<const float> values, int width) {
  return {upload_values(backend, values), static_cast<int>(values.size() / width), width};
}

Rows allocate_rows(Backend& backend, int count, int width) {
  Rows rows{.count = count, .width = width};
  rows.buffer = backend.allocate(rows.bytes());
  return rows;
}

Values download_rows(Backend& backend, Rows rows) {
  Values values(rows.bytes() / sizeof(float));
  backend.download(rows.buffer, values);
  return values;
}

std::unique_ptr<Backend> make_reference() { return cpu::make_backend(cpu::reference_kernels(), 1); }

void expect(bool holds, std::string_view what) {
  if (!holds) throw Failure(std::string(what));
}

void expect_same_bits(std::string_view what, std::span<const float> got,
                      std::span<const float> wanted) {
  expect_same_size(what, got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(got[i]) ||
        std::bit_cast<uint32_t>(got[i]) != std::bit_cast<uint32_t>(wanted[i])) {
      fail_at(what, i, got[i], wanted[i]);
    }
  }
}

void expect_close(std::string_view what, std::span<const float> got, std::span<const float> wanted,
                  float tolerance) {
  expect_same_size(what, got.size(), wanted.size());
  double squares = 0;
  for (const double value : wanted) squares += value * value;
  const double typical = std::sqrt(squares / static_cast<double>(wanted.size()));
  for (size_t i = 0; i < got.size(); ++i) {
    const double bound = tolerance * (typical + std::abs(wanted[i]));
    if (!(std::abs(double{got[i]} - wanted[i]) <= bound)) fail_at(what, i, got[i], wanted[i]);
  }
}

void RoundingComparison::compare(std::string_view what, std::span<const float> got,
                                 std::span<const float> wanted) {
  expect_close(what, got, wanted, tolerance_);
  try {
    expect_same_bits(what, got, wanted);
  } catch (const Failure& failure) {
    if (!difference_) difference_ = failure.what();
  }
}

void RoundingComparison::finish() const {
  if (difference_) throw Inexact(*difference_);
}

Values expect_like_reference(std::string_view what, Backend& device, float tolerance,
                             const std::function<Values(Backend& backend)>& compute) {
  Values got = compute(device);
  expect_close(what, got, compute(*make_reference()), tolerance);
  return got;
}

}  // namespace ternd::checks
