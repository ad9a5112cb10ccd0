#pragma once

#include <csetjmp>
#include <string_view>

#include "server/pictures/canvas.h"

// Each reader throws an Error for a damaged file. Until it has called Canvas::start, it takes no
// memory that grows with the size that the header gives.
namespace ternd::pictures {

void read_png(std::string_view bytes, Canvas& canvas);
void read_jpeg(std::string_view bytes, Canvas& canvas);
void read_webp(std::string_view bytes, Canvas& canvas);
void read_gif(std::string_view bytes, Canvas& canvas);

// libpng and libjpeg report an error by a jump, which must skip no destructor. So `calls` holds
// only calls of the library. Returns false after such a jump.
template <typename Calls>
bool survives(std::jmp_buf& target, const Calls& calls) {
  if (setjmp(target) != 0) return false;
  calls();
  return true;
}

}  // namespace ternd::pictures
