#include "server/base/files.h"

#include <aclapi.h>

#include "engine/base/windows/win32.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
using win32::check;
using win32::handle_of;

constexpr SECURITY_INFORMATION kOwnRules =
    DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;

}  // namespace

void check_writable(const fs::path& path) {
  std::error_code ignored;
  if (!path.has_filename() && fs::is_regular_file(path.parent_path(), ignored)) {
    errno = ENOTDIR;
    fail_system_call("write to", path);
  }
  // For a folder, this is the right to add a file.
  const Descriptor opened = win32::own(CreateFileW(
      path.c_str(), FILE_WRITE_DATA, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
      nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  if (!opened.is_open()) fail_system_call("write to", path);
}

void create_private_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::is_directory(folder, error)) return;
  const fs::path whole = fs::absolute(folder);
  const fs::path named = whole.has_filename() ? whole : whole.parent_path();
  fs::create_directories(named.parent_path(), error);
  if (error) fail("cannot create {}: {}", folder.string(), error.message());
  if (!create_folder_for_owner(named)) fail_system_call("create", folder);
  if (!fs::is_directory(named, error)) fail("cannot create {}: Not a directory", folder.string());
}

bool restrict_to_owner(const fs::path& path) {
  win32::Security security(win32::rules_for_only(win32::own_sid()));
  return check(
      SetFileSecurityW(path.c_str(), kOwnRules, security.attributes()->lpSecurityDescriptor));
}

// It fails on a file system that has no rules of access, where no folder is private either.
void protect_new_database(const fs::path& path) { restrict_to_owner(path); }

// Here the rules name their users, so who owns the file does not matter.
void copy_owner_and_mode(const fs::path& from, const fs::path& to) {
  PSECURITY_DESCRIPTOR rules = nullptr;
  SetLastError(GetNamedSecurityInfoW(from.c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION,
                                     nullptr, nullptr, nullptr, nullptr, &rules));
  const bool is_set = check(rules != nullptr && SetFileSecurityW(to.c_str(), kOwnRules, rules));
  LocalFree(rules);
  if (!is_set) fail_system_call("set the owner of", to);
}

void lock_file(const Descriptor& file, const fs::path& path) {
  if (!file.is_open() || !win32::take_lock(file, true)) fail_system_call("lock", path);
}

// Windows locks only files.
Descriptor lock_folder(const fs::path& folder) {
  Descriptor file = win32::open_file(folder / "lock", GENERIC_READ, OPEN_ALWAYS);
  lock_file(file, folder);
  return file;
}

// A file that is not sparse takes its room as it is lengthened.
bool reserve_disk(const Descriptor& file, size_t offset, size_t bytes) {
  LARGE_INTEGER size{};
  if (!check(GetFileSizeEx(handle_of(file), &size))) return false;
  return static_cast<size_t>(size.QuadPart) >= offset + bytes ||
         truncate_file(file, offset + bytes);
}

bool write_at(const Descriptor& file, size_t offset, std::string_view bytes) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD written = 0;
  return check(WriteFile(handle_of(file), bytes.data(), bytes.size(), &written, &place)) &&
         written == bytes.size();
}

bool truncate_file(const Descriptor& file, size_t bytes) {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(bytes);
  return check(SetFileInformationByHandle(handle_of(file), FileEndOfFileInfo, &end, sizeof end));
}

Descriptor identify_file(const fs::path& path) { return win32::open_for_facts(path); }

bool is_deleted(const Descriptor& file) {
  FILE_STANDARD_INFO facts{};
  return !GetFileInformationByHandleEx(handle_of(file), FileStandardInfo, &facts, sizeof facts) ||
         facts.DeletePending || facts.NumberOfLinks == 0;
}

}  // namespace ternd
