#pragma once

#include <vector>

#include "engine/interface/picture.h"
#include "engine/vision/projector_spec.h"

// What the host computes for each patch before the tower's first layer.
namespace ternd {

struct PatchPlace {
  int y = 0;
  int x = 0;
};

// Patches go token by token, and line by line within a token, so a token's are consecutive rows.
// Attention is indifferent to the order.
struct PatchGrid {
  PatchGrid(const ProjectorSpec& spec, const Bitmap& picture)
      : lines(picture.height / spec.patch_side),
        columns(picture.width / spec.patch_side),
        merge(spec.merge) {}

  PatchPlace place_of(int patch) const;

  int lines;
  int columns;
  int merge;
};

// Writes [colour][y][x].
void write_patch_pixels(const ProjectorSpec& spec, const Bitmap& picture, PatchPlace place,
                        float* values);

// Writes a head's cosines and then its sines. Half of the pairs turn with each axis.
void write_patch_angles(const ProjectorSpec& spec, PatchPlace place, float* angles);

// The learned rows that tell a patch where it is.
struct PositionTable {
  void write(const ProjectorSpec& spec, const PatchGrid& grid, PatchPlace place, float* row) const;

  // A square of rows, which is stretched over the grid. Gemma 4 has a row for each x, and then one
  // for each y.
  std::vector<float> rows;
  int side = 0;
};

}  // namespace ternd
