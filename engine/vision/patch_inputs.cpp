#include "engine/vision/patch_inputs.h"

#include <algorithm>
#include <cmath>

namespace ternd {
namespace {

// A place between two of a table's rows or columns.
struct TableSample {
  ptrdiff_t before;
  ptrdiff_t after;
  float share_after;
};

// The ends of the grid meet those of the table.
TableSample sample_table(int index, int count, int side) {
  const double place = count > 1 ? static_cast<double>(index) * (side - 1) / (count - 1) : 0;
  const int before = static_cast<int>(place);
  return {before, std::min(before + 1, side - 1), static_cast<float>(place - before)};
}

}  // namespace

PatchPlace PatchGrid::place_of(int patch) const {
  const int token = patch / (merge * merge);
  const int within = patch % (merge * merge);
  const int line_tokens = columns / merge;
  return {token / line_tokens * merge + within / merge,
          token % line_tokens * merge + within % merge};
}

void write_patch_pixels(const ProjectorSpec& spec, const Bitmap& picture, PatchPlace place,
                        float* values) {
  const ptrdiff_t side = spec.patch_side;
  for (int colour = 0; colour < 3; ++colour) {
    const float scale = 1 / (255 * spec.deviations[colour]);
    const float offset = spec.means[colour] / spec.deviations[colour];
    for (ptrdiff_t y = place.y * side; y < (place.y + 1) * side; ++y) {
      const uint8_t* bytes = &picture.rgb[(y * picture.width + place.x * side) * 3 + colour];
      for (ptrdiff_t x = 0; x < side; ++x) {
        *values++ = static_cast<float>(bytes[3 * x]) * scale - offset;
      }
    }
  }
}

void write_patch_angles(const ProjectorSpec& spec, PatchPlace place, float* angles) {
  const bool is_qwen = spec.kind == ProjectorKind::kQwen;
  const int pairs = spec.head_size() / 2;
  const double step = std::pow(is_qwen ? 10000.0 : 100.0, -2.0 / pairs);
  for (const int position : {is_qwen ? place.y : place.x, is_qwen ? place.x : place.y}) {
    double angle = position;
    for (int pair = 0; pair < pairs / 2; ++pair, ++angles, angle *= step) {
      angles[0] = static_cast<float>(std::cos(angle));
      angles[pairs] = static_cast<float>(std::sin(angle));
    }
  }
}

void PositionTable::write(const ProjectorSpec& spec, const PatchGrid& grid, PatchPlace place,
                          float* row) const {
  const int width = spec.width;
  const auto at = [&](ptrdiff_t y, ptrdiff_t x) { return &rows[(y * side + x) * width]; };
  if (spec.kind == ProjectorKind::kGemma4v) {
    const float* const by_x = at(0, place.x);
    const float* const by_y = at(1, place.y);
    for (int k = 0; k < width; ++k) row[k] = by_x[k] + by_y[k];
    return;
  }
  const TableSample y = sample_table(place.y, grid.lines, side);
  const TableSample x = sample_table(place.x, grid.columns, side);
  std::fill_n(row, width, 0.0F);
  const auto add_line = [&](ptrdiff_t line, float share) {
    const float* const left = at(line, x.before);
    const float* const right = at(line, x.after);
    for (int k = 0; k < width; ++k) {
      row[k] += share * (left[k] + x.share_after * (right[k] - left[k]));
    }
  };
  add_line(y.before, 1 - y.share_after);
  add_line(y.after, y.share_after);
}

}  // namespace ternd
