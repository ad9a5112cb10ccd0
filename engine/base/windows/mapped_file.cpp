#include "engine/base/mapped_file.h"

#include "engine/base/windows/win32.h"
#include "kernels/check.h"

namespace ternd {

MappedFile::MappedFile(const std::filesystem::path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    fail("{} is a folder, not a file", path.string());
  }
  const Descriptor file = open_to_read(path);
  if (!file.is_open()) fail_system_call("open", path);
  const HANDLE handle = win32::handle_of(file);
  if (GetFileType(handle) != FILE_TYPE_DISK) fail("{} is not a regular file", path.string());
  LARGE_INTEGER size{};
  FILE_BASIC_INFO times{};
  if (!win32::check(GetFileSizeEx(handle, &size) &&
                    GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times))) {
    fail_system_call("open", path);
  }
  stamp_ = fmt::format("{} {} {}", size.QuadPart, times.LastWriteTime.QuadPart,
                       times.ChangeTime.QuadPart);
  if (size.QuadPart == 0) return;
  const Descriptor mapping =
      win32::own(CreateFileMappingW(handle, nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (!mapping.is_open()) fail_system_call("map", path);
  const void* data = MapViewOfFile(win32::handle_of(mapping), FILE_MAP_READ, 0, 0, 0);
  if (!win32::check(data != nullptr)) fail_system_call("map", path);
  bytes_ = {static_cast<const std::byte*>(data), static_cast<size_t>(size.QuadPart)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

// Unlocking pages that were never locked takes them out of the working set.
void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty()) return;
  TERND_CHECK(contains(range));
  VirtualUnlock(const_cast<std::byte*>(range.data()), range.size());
}

}  // namespace ternd
