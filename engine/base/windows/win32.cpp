#include "engine/base/windows/win32.h"

#include <sddl.h>

#include <array>
#include <optional>

namespace ternd::win32 {
namespace {

namespace fs = std::filesystem;

// An error that has no errno is kept in errno as this plus its code.
constexpr int kWindowsErrors = 1 << 24;

int errno_of(DWORD code) {
  switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_SHARING_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    default: return kWindowsErrors + static_cast<int>(code & 0xFFFF);
  }
}

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

}  // namespace

bool check(BOOL result) {
  if (!result) errno = errno_of(GetLastError());
  return result;
}

Descriptor own(HANDLE handle) {
  if (!check(handle != nullptr && handle != INVALID_HANDLE_VALUE)) return Descriptor();
  return Descriptor(HandleToLong(handle));
}

std::string describe_errno() {
  const int reason = errno;
  if (reason == EBUSY) return "a program has it open";
  if (reason < kWindowsErrors) return std::generic_category().message(reason);
  std::string text = std::system_category().message(reason - kWindowsErrors);
  text.erase(text.find_last_not_of(".\r\n ") + 1);
  return text;
}

Descriptor open_file(const fs::path& path, DWORD access, DWORD creation, int mode) {
  constexpr int kForOthers = 07;
  std::optional<Security> security;
  if ((mode & kForOthers) == 0) security.emplace(rules_for_only(own_sid()));
  return own(CreateFileW(path.c_str(), access, kShareAll,
                         security ? security->attributes() : nullptr, creation,
                         FILE_ATTRIBUTE_NORMAL, nullptr));
}

Descriptor open_for_facts(const fs::path& path) {
  return own(CreateFileW(path.c_str(), FILE_READ_ATTRIBUTES, kShareAll, nullptr, OPEN_EXISTING,
                         FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

// Nobody else could read a range that is locked, so the lock is on a byte beyond any file's end.
bool take_lock(const Descriptor& file, bool waits) {
  OVERLAPPED place{};
  place.OffsetHigh = 1 << 30;
  const DWORD manner = LOCKFILE_EXCLUSIVE_LOCK | (waits ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  return check(LockFileEx(handle_of(file), manner, 0, 1, 0, &place));
}

fs::path module_path(HMODULE module) {
  std::wstring path(UNICODE_STRING_MAX_CHARS, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), path.size()));
  return path;
}

std::string sid_text(PSID sid) {
  char* text = nullptr;
  if (!check(ConvertSidToStringSidA(sid, &text))) fail("cannot name a user: {}", describe_errno());
  return std::unique_ptr<char, decltype(&LocalFree)>(text, LocalFree).get();
}

const std::string& own_sid() {
  static const std::string sid = [] {
    HANDLE opened = nullptr;
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &opened);
    const Descriptor token = own(opened);
    struct {
      TOKEN_USER user;
      std::array<BYTE, SECURITY_MAX_SID_SIZE> room;
    } found{};
    DWORD size = 0;
    if (!check(GetTokenInformation(handle_of(token), TokenUser, &found, sizeof found, &size))) {
      fail("cannot tell which user this is: {}", describe_errno());
    }
    return sid_text(found.user.User.Sid);
  }();
  return sid;
}

Security::Security(const std::string& text) {
  if (!check(ConvertStringSecurityDescriptorToSecurityDescriptorA(
          text.c_str(), SDDL_REVISION_1, &attributes_.lpSecurityDescriptor, nullptr))) {
    fail("cannot make the rules of access {}: {}", text, describe_errno());
  }
  rules_.reset(attributes_.lpSecurityDescriptor);
}

std::string rules_for_only(const std::string& sid) {
  return fmt::format("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;{})", sid);
}

}  // namespace ternd::win32
