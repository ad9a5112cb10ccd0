#include <string>
#include <vector>

#include "kernels/check.h"
#include "server/pictures/base64.h"
#include "server/pictures/picture_file.h"
#include "tests/fuzz/target.h"

namespace ternd::fuzz {
namespace {

void decode_picture(std::string_view bytes) {
  pictures::decode_base64(bytes);
  const pictures::PictureFile file(std::string(bytes), 1 << 18);
  file.check();
  TERND_CHECK(std::ssize(file.decode().rgb) == 3 * file.pixels());
}

std::vector<std::string> picture_seeds() {
  std::vector<std::string> files = seed_lines("pictures.txt");
  for (std::string& file : files) file = pictures::decode_base64(file).value();
  return files;
}

}  // namespace

Target picture_target() { return {"picture", decode_picture, picture_seeds}; }

}  // namespace ternd::fuzz
