#include "server/base/files.h"

#include <array>
#include <cerrno>
#include <fstream>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/base/c_library.h"

namespace ternd {

namespace fs = std::filesystem;

namespace {

// `bytes` start with a byte-order mark, which is left out.
std::string decode_utf16(std::string_view bytes, const fs::path& path) {
  const size_t high = bytes[0] == '\xFF' ? 1 : 0;
  const auto unit_at = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) fail("{} is cut off within a character of UTF-16", path.string());
    return (bytes[at + high] & 0xFF) << 8 | (bytes[at + 1 - high] & 0xFF);
  };
  std::string text;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    char32_t code = unit_at(at);
    if (code >= 0xD800 && code < 0xE000) {
      const char32_t second = unit_at(at += 2);
      if (code >= 0xDC00 || second < 0xDC00 || second >= 0xE000) {
        fail("{} is not valid UTF-16", path.string());
      }
      code = 0x10000 + ((code - 0xD800) << 10) + (second - 0xDC00);
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string read_text_file(const fs::path& path) {
  // A model given by mistake must not be read whole.
  const std::string bytes = read_whole_file(path, 4 << 20);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return decode_utf16(bytes, path);
  }
  return is_valid_utf8(bytes) ? bytes : from_legacy_encoding(bytes);
}

std::string read_whole_file(const fs::path& path, int64_t max_bytes) {
  // Windows would say only that access is denied.
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    fail("cannot read {}: Is a directory", path.string());
  }
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block{};
  while (file.read(block.data(), block.size()) || file.gcount() > 0) {
    text.append(block.data(), file.gcount());
    if (std::ssize(text) > max_bytes) {
      fail("{} is too large: over {} MiB", path.string(), max_bytes >> 20);
    }
  }
  if (!file.eof()) fail_system_call("read", path);
  return text;
}

bool is_absent(const fs::path& path) {
  std::error_code error;
  return fs::status(path, error).type() == fs::file_type::not_found;
}

int64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const auto size = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(size);
}

void write_secret_once(const fs::path& path, std::string_view secret) {
  constexpr int kOwnerOnly = 0600;
  if (size_or_zero(path) > 0) return;
  const Descriptor file = open_or_create(path, kOwnerOnly, "create");
  lock_file(file, path);  // two servers may start at once on one folder
  if (size_or_zero(path) > 0) return;
  if (restrict_to_owner(path) && write_at(file, 0, secret) && flush_to_disk(file)) return;
  const int reason = errno;
  std::error_code ignored;
  fs::remove(path, ignored);  // the start of a secret would be a secret that is easy to guess
  errno = reason;
  fail_system_call("write", path);
}

bool is_locked(const fs::path& path) {
  const Descriptor file = open_to_read(path);
  return file.is_open() && !try_lock_file(file, path);
}

}  // namespace ternd
