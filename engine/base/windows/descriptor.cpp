#include "engine/base/descriptor.h"

#include <algorithm>

#include "engine/base/windows/win32.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
using win32::check;
using win32::handle_of;

// One call's count has 32 bits, and network drives refuse much less.
constexpr size_t kLargestTransfer = 16 << 20;

bool remove_on_closing(const Descriptor& file, bool removes) {
  FILE_DISPOSITION_INFO disposition{removes};
  return check(SetFileInformationByHandle(handle_of(file), FileDispositionInfo, &disposition,
                                          sizeof disposition));
}

}  // namespace

Descriptor::~Descriptor() {
  if (is_open()) CloseHandle(handle_of(*this));
}

void fail_system_call(std::string_view action, const fs::path& path) {
  const std::string reason = win32::describe_errno();
  fail("cannot {} {}: {}", action, path.string(), reason);
}

void write_all(const Descriptor& file, std::span<const std::byte> bytes, const fs::path& path) {
  for (DWORD written = 0; !bytes.empty(); bytes = bytes.subspan(written)) {
    const DWORD count = std::min(bytes.size(), kLargestTransfer);
    if (!check(WriteFile(handle_of(file), bytes.data(), count, &written, nullptr))) {
      fail_system_call("write", path);
    }
  }
}

Descriptor open_to_read(const fs::path& path) {
  return win32::open_file(path, GENERIC_READ, OPEN_EXISTING);
}

Descriptor create_new_file(const fs::path& path, int mode) {
  return win32::open_file(path, GENERIC_WRITE, CREATE_NEW, mode);
}

Descriptor create_fleeting_file(const fs::path& path, int mode) {
  Descriptor file = win32::open_file(path, GENERIC_WRITE | DELETE, CREATE_NEW, mode);
  if (!file.is_open() || remove_on_closing(file, true)) return file;
  file = Descriptor();
  DeleteFileW(path.c_str());
  return file;
}

bool keep_fleeting_file(const Descriptor& file, const fs::path& /*path*/) {
  return remove_on_closing(file, false);
}

int64_t read_some(const Descriptor& file, std::span<std::byte> bytes) {
  DWORD count = std::min(bytes.size(), kLargestTransfer);
  if (!check(ReadFile(handle_of(file), bytes.data(), count, &count, nullptr))) return -1;
  return count;
}

bool flush_to_disk(const Descriptor& file) { return check(FlushFileBuffers(handle_of(file))); }

bool flush_to_disk(const fs::path& path) {
  const Descriptor file = win32::open_file(path, GENERIC_WRITE, OPEN_EXISTING);
  return file.is_open() && flush_to_disk(file);
}

// A file that is open cannot be replaced. A virus scanner opens each new one for a moment.
bool rename_durably(const fs::path& from, const fs::path& to) {
  constexpr int kTries = 20;
  constexpr DWORD kPauseMs = 50;
  constexpr DWORD kManner = MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH;
  for (int tries = 1; !check(MoveFileExW(from.c_str(), to.c_str(), kManner)); ++tries) {
    const int reason = errno;
    const DWORD attributes = GetFileAttributesW(to.c_str());  // every bit, if it is absent
    const bool is_plain = (attributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY)) == 0;
    errno = reason == EACCES && is_plain ? EBUSY : reason;
    if (errno != EBUSY || tries == kTries) return false;
    Sleep(kPauseMs);
  }
  return true;
}

bool create_folder_for_owner(const fs::path& folder) {
  win32::Security security(win32::rules_for_only(win32::own_sid()));
  return check(CreateDirectoryW(folder.c_str(), security.attributes()) ||
               GetLastError() == ERROR_ALREADY_EXISTS);
}

}  // namespace ternd
