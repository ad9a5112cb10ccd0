#include "engine/base/file_lock.h"

#include <cstring>

#include "engine/base/windows/win32.h"

namespace ternd {
namespace {

// FAT and some network drives know only the shorter identity.
FILE_ID_INFO identity_of(const Descriptor& file) {
  FILE_ID_INFO identity{};
  const HANDLE handle = win32::handle_of(file);
  if (GetFileInformationByHandleEx(handle, FileIdInfo, &identity, sizeof identity)) return identity;
  BY_HANDLE_FILE_INFORMATION facts{};
  GetFileInformationByHandle(handle, &facts);
  const DWORD index[] = {facts.nFileIndexLow, facts.nFileIndexHigh};
  identity.VolumeSerialNumber = facts.dwVolumeSerialNumber;
  std::memcpy(&identity.FileId, index, sizeof index);
  return identity;
}

}  // namespace

Descriptor open_or_create(const std::filesystem::path& path, int mode, std::string_view action) {
  Descriptor file = win32::open_file(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, mode);
  if (!file.is_open()) fail_system_call(action, path);
  return file;
}

bool try_lock_file(const Descriptor& file, const std::filesystem::path& path) {
  if (win32::take_lock(file, false)) return true;
  if (GetLastError() != ERROR_LOCK_VIOLATION) fail_system_call("lock", path);
  return false;
}

bool is_file_at(const Descriptor& file, const std::filesystem::path& path) {
  const Descriptor named = win32::open_for_facts(path);
  if (!file.is_open() || !named.is_open()) return false;
  const FILE_ID_INFO ours = identity_of(file);
  const FILE_ID_INFO theirs = identity_of(named);
  return std::memcmp(&ours, &theirs, sizeof ours) == 0;
}

}  // namespace ternd
