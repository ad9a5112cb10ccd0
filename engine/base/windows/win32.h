#pragma once

// What the Windows files of the engine and the server share. There a Descriptor holds any handle,
// of which only 32 bits count.

#include <windows.h>

#include <filesystem>
#include <memory>
#include <string>

#include "engine/base/descriptor.h"

namespace ternd::win32 {

inline HANDLE handle_of(const Descriptor& file) { return LongToHandle(file.get()); }

// Sets errno from GetLastError unless the call succeeded.
bool check(BOOL result);

// Takes a call's result. If that is no handle, it sets errno.
Descriptor own(HANDLE handle);

// What errno means, after `check` or `own`.
std::string describe_errno();

// As on Linux, others may read, write, rename and remove the file while it is open.
Descriptor open_file(const std::filesystem::path& path, DWORD access, DWORD creation,
                     int mode = 0666);

// Opens a file or a folder only to ask about it.
Descriptor open_for_facts(const std::filesystem::path& path);

// If it fails, the cause is in both errno and GetLastError.
bool take_lock(const Descriptor& file, bool waits);

// The file of a loaded library, or with null that of the program.
std::filesystem::path module_path(HMODULE module);

std::string sid_text(PSID sid);
const std::string& own_sid();

// Rules of access, from their text in Microsoft's security descriptor definition language.
class Security {
 public:
  explicit Security(const std::string& text);

  SECURITY_ATTRIBUTES* attributes() { return &attributes_; }

 private:
  std::unique_ptr<void, decltype(&LocalFree)> rules_{nullptr, LocalFree};
  SECURITY_ATTRIBUTES attributes_{.nLength = sizeof(SECURITY_ATTRIBUTES)};
};

// All rights for `sid`, and for the system and administrators, who are root's counterparts. Nothing
// is taken from the folder above, and whatever is made inside a folder gets the same rules.
std::string rules_for_only(const std::string& sid);

}  // namespace ternd::win32
