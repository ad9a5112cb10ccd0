#include "tests/support/files.h"

#include <boost/crc.hpp>
#include <fstream>
#include <random>
#include <sstream>

#include "engine/base/error.h"

namespace ternd::test {

namespace fs = std::filesystem;

fs::path fixture_path(std::string_view relative) {
  return fs::path(TERND_SOURCE_DIR) / "tests" / "fixtures" / relative;
}

std::optional<fs::path> shared_data_path(std::string_view relative) {
  fs::path path = fs::path(TERND_SOURCE_DIR).parent_path() / "shared" / "data" / relative;
  if (!fs::exists(path)) return std::nullopt;
  return path;
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}", path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

void write_file(const fs::path& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << content).flush()) fail("cannot write {}", path.string());
}

uint32_t file_crc32(const std::filesystem::path& path) {
  const std::string content = read_file(path);
  boost::crc_32_type crc;
  crc.process_bytes(content.data(), content.size());
  return crc.checksum();
}

TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path_ = fs::temp_directory_path() / fmt::format("ternd-test-{:08x}", random());
  } while (!fs::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace ternd::test
