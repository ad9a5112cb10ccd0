#include "server/base/windows/service_files.h"

#include <aclapi.h>

#include "engine/base/atomic_file.h"
#include "engine/base/values.h"
#include "engine/base/windows/win32.h"
#include "server/base/files.h"
#include "server/base/service_folders.h"
#include "server/base/windows/service_host.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

// The account NT SERVICE\ternd. Its numbers are the SHA-1 of "TERND" in UTF-16, on every machine.
const std::string kServiceSid = "S-1-5-80-3988372877-4150832134-3118815088-4227479560-2173849731";

constexpr std::string_view kFirstSettings =
    "# The service's settings. After a change, run `ternd service reload`.\r\n"
    "# A path goes in single quotes or none, and the service cannot read users' own folders.\r\n"
    "model:\r\n"
    "  # path: hf:HuggingFaceTB/SmolLM2-1.7B-Instruct\r\n"
    "server:\r\n"
    "  host: 127.0.0.1\r\n"
    "  port: 8080\r\n";

// Any user may make a folder in %ProgramData%, and could then choose what the service does.
void check_made_by_administrator(const fs::path& folder) {
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR rules = nullptr;
  SetLastError(GetNamedSecurityInfoW(folder.c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION,
                                     &owner, nullptr, nullptr, nullptr, &rules));
  if (!win32::check(owner != nullptr)) fail_system_call("find the owner of", folder);
  const bool is_trusted = IsWellKnownSid(owner, WinBuiltinAdministratorsSid) ||
                          IsWellKnownSid(owner, WinLocalSystemSid) ||
                          win32::sid_text(owner) == win32::own_sid();
  LocalFree(rules);
  if (!is_trusted) fail("another user made {}; remove it, and install again", folder.string());
}

// A folder that an administrator made by hand gets the rules too, and so does what it holds.
void make_folder_with_rules(const fs::path& folder, const std::string& rules) {
  win32::Security security(rules);
  if (win32::check(CreateDirectoryW(folder.c_str(), security.attributes()))) return;
  if (GetLastError() != ERROR_ALREADY_EXISTS) fail_system_call("create", folder);
  check_made_by_administrator(folder);
  BOOL ignored = FALSE;
  PACL list = nullptr;
  GetSecurityDescriptorDacl(security.attributes()->lpSecurityDescriptor, &ignored, &list, &ignored);
  const DWORD error =
      SetNamedSecurityInfoW(const_cast<wchar_t*>(folder.c_str()), SE_FILE_OBJECT,
                            DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION,
                            nullptr, nullptr, list, nullptr);
  SetLastError(error);
  if (!win32::check(error == ERROR_SUCCESS)) fail_system_call("protect", folder);
}

void copy_over(const fs::path& from, const fs::path& to) {
  if (!win32::check(CopyFileW(from.c_str(), to.c_str(), FALSE))) fail_system_call("write", to);
}

}  // namespace

fs::path win32::installed_program() {
  return fs::path(environment_variable("ProgramFiles").value_or("C:\\Program Files")) / "ternd" /
         "ternd.exe";
}

void win32::install_program() {
  const fs::path program = module_path(nullptr);
  const fs::path folder = installed_program().parent_path();
  if (is_file_at(identify_file(program), installed_program())) return;
  if (!check(CreateDirectoryW(folder.c_str(), nullptr) || GetLastError() == ERROR_ALREADY_EXISTS)) {
    fail_system_call("create", folder);
  }
  // Its own libraries are those that it has loaded, whatever else lies beside it.
  for (const fs::path& file : fs::directory_iterator(program.parent_path())) {
    if (file.extension() == ".dll" && GetModuleHandleW(file.c_str()) != nullptr) {
      copy_over(file, folder / file.filename());
    }
  }
  copy_over(program, installed_program());
}

void win32::make_service_folders() {
  const ServiceFolders folders = service_folders();
  // The service may read its settings, but not change them.
  make_folder_with_rules(
      folders.settings_file.parent_path(),
      fmt::format("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;0x1200a9;;;{})", kServiceSid));
  for (const fs::path& folder : {folders.state, folders.cache, service_log_path().parent_path()}) {
    make_folder_with_rules(folder, rules_for_only(kServiceSid));
  }
  if (!is_absent(folders.settings_file)) return;
  AtomicFile settings(folders.settings_file);
  settings.write(std::as_bytes(std::span(kFirstSettings)));
  settings.commit();
}

}  // namespace ternd
