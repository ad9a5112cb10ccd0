#pragma once

#include "engine/interface/picture.h"

namespace ternd {

enum class ResizeFilter { kBilinear, kBicubic, kLanczos };

// Stretches a picture to the size given. The bytes are those that Pillow gives, since that is what
// the models were trained on.
Bitmap resize(Bitmap picture, int width, int height, ResizeFilter filter);

Bitmap crop(const Bitmap& picture, int left, int top, int width, int height);

}  // namespace ternd
