#include "engine/vision/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace ternd {
namespace {

constexpr int kColours = 3;

// Weights are fixed-point numbers. This leaves room for a byte, a sign and an overshoot.
constexpr int kFractionBits = 22;
constexpr int32_t kHalfUnit = 1 << (kFractionBits - 1);

int radius_of(ResizeFilter filter) {
  return filter == ResizeFilter::kBilinear ? 1 : filter == ResizeFilter::kBicubic ? 2 : 3;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double filter_at(ResizeFilter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == ResizeFilter::kBilinear) return 1 - x;
  if (filter == ResizeFilter::kLanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

// The old pixels that make one new one, along one axis.
struct Taps {
  int first = 0;
  std::vector<int32_t> weights;
};

// Pixels have their centres at i + 1/2, and the filter widens by the factor that the side shrinks.
std::vector<Taps> plan_taps(int old_size, int new_size, ResizeFilter filter) {
  const double scale = static_cast<double>(old_size) / new_size;
  const double widening = std::max(scale, 1.0);
  const double reach = radius_of(filter) * widening;
  std::vector<Taps> all(new_size);
  std::vector<double> weights;
  for (int index = 0; index < new_size; ++index) {
    const double centre = (index + 0.5) * scale;
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), old_size);
    weights.clear();
    double total = 0;
    for (int old = first; old < end; ++old) {
      total += weights.emplace_back(filter_at(filter, (old - centre + 0.5) * (1 / widening)));
    }
    all[index].first = first;
    for (const double weight : weights) {
      all[index].weights.push_back(
          static_cast<int32_t>(std::lround(weight / total * (1 << kFractionBits))));
    }
  }
  return all;
}

uint8_t to_byte(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
}

Bitmap blank_bitmap(int width, int height) {
  return {width, height, std::vector<uint8_t>(size_t{kColours} * width * height)};
}

Bitmap resize_across(const Bitmap& from, int width, ResizeFilter filter) {
  const std::vector<Taps> columns = plan_taps(from.width, width, filter);
  Bitmap to = blank_bitmap(width, from.height);
  uint8_t* next = to.rgb.data();
  for (ptrdiff_t y = 0; y < from.height; ++y) {
    for (const Taps& taps : columns) {
      const uint8_t* pixel = &from.rgb[(y * from.width + taps.first) * kColours];
      int32_t sums[kColours] = {kHalfUnit, kHalfUnit, kHalfUnit};
      for (const int32_t weight : taps.weights) {
        for (int32_t& sum : sums) sum += weight * *pixel++;
      }
      for (const int32_t sum : sums) *next++ = to_byte(sum);
    }
  }
  return to;
}

Bitmap resize_down(const Bitmap& from, int height, ResizeFilter filter) {
  Bitmap to = blank_bitmap(from.width, height);
  std::vector<int32_t> sums(size_t{kColours} * from.width);
  uint8_t* next = to.rgb.data();
  for (const Taps& taps : plan_taps(from.height, height, filter)) {
    std::ranges::fill(sums, kHalfUnit);
    const uint8_t* old = &from.rgb[taps.first * sums.size()];
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += weight * *old++;
    }
    for (const int32_t sum : sums) *next++ = to_byte(sum);
  }
  return to;
}

}  // namespace

Bitmap resize(Bitmap picture, int width, int height, ResizeFilter filter) {
  // Bytes are rounded between the passes, so their order matters. This is Pillow 13's.
  if (picture.height - height > 2 * std::max(picture.width - width, 0)) {
    picture = resize_down(picture, height, filter);
  }
  if (width != picture.width) picture = resize_across(picture, width, filter);
  if (height != picture.height) picture = resize_down(picture, height, filter);
  return picture;
}

Bitmap crop(const Bitmap& picture, int left, int top, int width, int height) {
  Bitmap part = blank_bitmap(width, height);
  for (ptrdiff_t y = 0; y < height; ++y) {
    std::copy_n(&picture.rgb[((top + y) * picture.width + left) * kColours], width * kColours,
                &part.rgb[y * width * kColours]);
  }
  return part;
}

}  // namespace ternd
