#include "server/hub/local_file.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>

#include <array>
#include <fstream>
#include <memory>
#include <vector>

#include "engine/base/error.h"

namespace ternd::hub {
namespace {

namespace fs = std::filesystem;

// Of `prefix` and then the file.
std::string hex_digest(const EVP_MD* algorithm, const std::string& prefix, const fs::path& path,
                       const Progress& progress) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  if (!context || !EVP_DigestInit(context.get(), algorithm)) fail("cannot start a checksum");
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());

  const int64_t total = size_or_zero(path);
  std::ifstream file(path, std::ios::binary);
  std::vector<char> block(1 << 20);
  for (int64_t done = 0; done < total;) {
    file.read(block.data(), std::ssize(block));
    if (file.gcount() == 0) fail_system_call("read", path);
    EVP_DigestUpdate(context.get(), block.data(), file.gcount());
    done += file.gcount();
    progress("checking", done, total);
  }

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(context.get(), digest.data(), &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

}  // namespace

int64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const auto size = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(size);
}

bool matches(const fs::path& path, const RemoteFile& expected, const Progress& progress) {
  if (!fs::exists(path) || size_or_zero(path) != expected.size) return false;
  if (!expected.sha256.empty()) {
    return hex_digest(EVP_sha256(), "", path, progress) == expected.sha256;
  }
  if (!expected.git_sha1.empty()) {
    const std::string blob_header = fmt::format("blob {}", expected.size) + '\0';
    return hex_digest(EVP_sha1(), blob_header, path, progress) == expected.git_sha1;
  }
  spdlog::warn("the hub gives no checksum for {}, so only its size is checked", expected.path);
  return true;
}

Descriptor lock_file(const fs::path& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file.is_open()) fail_system_call("open", path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  spdlog::info("waiting for another download into {}", path.parent_path().string());
  if (flock(file.get(), LOCK_EX) != 0) fail_system_call("lock", path);
  return file;
}

}  // namespace ternd::hub
