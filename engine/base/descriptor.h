#pragma once

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "engine/base/error.h"

namespace ternd {

// Owns a file descriptor, or the -1 of a failed `open`.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

// Throws "cannot ACTION PATH: REASON", with the reason from errno.
[[noreturn]] inline void fail_system_call(std::string_view action,
                                          const std::filesystem::path& path) {
  const int reason = errno;
  fail("cannot {} {}: {}", action, path.string(), std::generic_category().message(reason));
}

// Throws an Error that names `path`.
inline void write_all(const Descriptor& file, std::span<const std::byte> bytes,
                      const std::filesystem::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      fail_system_call("write", path);
    }
  }
}

}  // namespace ternd
