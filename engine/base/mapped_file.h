#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace ternd {

// A whole file, mapped read-only. Its bytes stay where they are when it is moved.
class MappedFile {
 public:
  // Throws an Error if `path` is not a readable regular file.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept
      : bytes_(std::exchange(other.bytes_, {})), stamp_(std::move(other.stamp_)) {}
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(stamp_, other.stamp_);
    return *this;
  }
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }
  bool contains(std::span<const std::byte> range) const;

  // The file's size and times when it was opened. It differs after any change to the file, even
  // one that puts the time of modification back.
  const std::string& stamp() const { return stamp_; }

  // Takes a range of `bytes()` out of resident memory. Reading it again pages it back in.
  void release(std::span<const std::byte> range) const;

 private:
  std::span<const std::byte> bytes_;
  std::string stamp_;
};

// Throws an Error if `content` is what a Git clone without LFS has in place of a large file.
void refuse_lfs_pointer(std::string_view content);

}  // namespace ternd
