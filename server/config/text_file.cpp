#include "server/config/text_file.h"

#include <array>
#include <fstream>

#include "engine/base/descriptor.h"
#include "engine/base/error.h"

namespace ternd {

std::string read_text_file(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = 4 << 20;  // a model given by mistake must not be read whole
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block{};
  while (file.read(block.data(), block.size()) || file.gcount() > 0) {
    text.append(block.data(), file.gcount());
    if (text.size() > kMaxBytes) fail("{} is too large: over 4 MiB", path.string());
  }
  if (!file.eof()) fail_system_call("read", path);
  return text;
}

}  // namespace ternd
