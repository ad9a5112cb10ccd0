#pragma once

#include <cerrno>
#include <cstdint>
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
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

// Throws "cannot ACTION PATH: REASON", with the reason from errno.
[[noreturn]] void fail_system_call(std::string_view action, const std::filesystem::path& path);

// Throws an Error that names `path`.
void write_all(const Descriptor& file, std::span<const std::byte> bytes,
               const std::filesystem::path& path);

// The rest set errno if they fail, and give false, -1 or a descriptor that is not open.

// It never waits, even for a named pipe that has no writer.
Descriptor open_to_read(const std::filesystem::path& path);

// Opens for writing a file that must not exist. `mode` is as chmod takes it. On Windows, a mode
// that gives others nothing closes the file to all but its owner, and any other takes the folder's
// rules.
Descriptor create_new_file(const std::filesystem::path& path, int mode);

// The same for a file that goes with its descriptor, even if the process is killed, unless
// `keep_fleeting_file` is called. Not every file system has these.
Descriptor create_fleeting_file(const std::filesystem::path& path, int mode);
bool keep_fleeting_file(const Descriptor& file, const std::filesystem::path& path);

// Gives the number of bytes, which is 0 at the end of the file.
int64_t read_some(const Descriptor& file, std::span<std::byte> bytes);

bool flush_to_disk(const Descriptor& file);
bool flush_to_disk(const std::filesystem::path& path);

// Replaces whatever has the name `to`. The change outlasts a power cut.
bool rename_durably(const std::filesystem::path& from, const std::filesystem::path& to);

// It also succeeds if the folder exists, which it then leaves as it is.
bool create_folder_for_owner(const std::filesystem::path& folder);

}  // namespace ternd
