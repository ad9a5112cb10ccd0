#include <gtest/gtest.h>
#include <winsock2.h>

#include <array>

#include "engine/base/atomic_file.h"
#include "engine/base/mapped_file.h"
#include "engine/base/private_files.h"
#include "engine/base/windows/win32.h"
#include "server/base/files.h"
#include "server/base/process.h"
#include "server/tenants/usage/ledger_writer.h"
#include "server/tenants/usage/schema.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

// Whether the file's rules name anybody but this user, the system and administrators.
bool is_open_to_others(const fs::path& path) {
  alignas(void*) std::array<std::byte, 4096> rules{};
  DWORD size = 0;
  EXPECT_TRUE(
      GetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, rules.data(), rules.size(), &size));
  BOOL ignored = FALSE;
  PACL list = nullptr;
  GetSecurityDescriptorDacl(rules.data(), &ignored, &list, &ignored);
  if (list == nullptr) return true;
  void* entry = nullptr;
  for (DWORD index = 0; GetAce(list, index, &entry); ++index) {
    auto& allowed = *static_cast<ACCESS_ALLOWED_ACE*>(entry);
    const std::string sid = win32::sid_text(&allowed.SidStart);
    const bool is_trusted = sid == win32::own_sid() || sid == "S-1-5-18" || sid == "S-1-5-32-544";
    if (allowed.Header.AceType == ACCESS_ALLOWED_ACE_TYPE && !is_trusted) return true;
  }
  return false;
}

TEST(Windows, KeysLedgersAndPagesAreClosedToOthersEvenInAnOpenFolder) {
  const test::TemporaryFolder folder;
  const fs::path open = folder / "公开";
  ASSERT_TRUE(CreateDirectoryW(open.c_str(), win32::Security("D:(A;OICI;FA;;;WD)").attributes()));
  test::write_file(open / "plain", "x");
  EXPECT_TRUE(is_open_to_others(open / "plain"));

  write_secret_once(open / "key", "secret");
  create_private_folder(open / "a" / "state" / "");
  create_owner_only_folder(open / "pages");
  write_owner_only_file(open / "page", {});
  const LedgerWriter ledger(open);
  for (const fs::path& path : {open / "key", open / "a" / "state", open / "pages", open / "page",
                               ledger_path(open), with_suffix(ledger_path(open), "-wal")}) {
    EXPECT_FALSE(is_open_to_others(path)) << path;
  }
}

TEST(Windows, AMappedFileIsNotReplacedAndTheErrorSaysWhy) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "model", "old");
  const MappedFile mapped(folder / "model");
  try {
    AtomicFile(folder / "model").commit();
    ADD_FAILURE() << "it was replaced";
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).ends_with("a program has it open")) << error.what();
  }
  EXPECT_EQ(mapped.text(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Windows, ALockedFileCanStillBeRead) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "backlog", "rows");
  const Descriptor file = open_or_create(folder / "backlog", 0600);
  EXPECT_FALSE(is_locked(folder / "backlog"));
  ASSERT_TRUE(try_lock_file(file, folder / "backlog"));
  EXPECT_TRUE(is_locked(folder / "backlog"));
  EXPECT_EQ(test::read_file(folder / "backlog"), "rows");
}

TEST(Windows, APortIsClaimedExclusively) {
  const SOCKET listener = socket(AF_INET, SOCK_STREAM, 0);
  claim_port_alone(listener);
  BOOL is_exclusive = FALSE;
  int size = sizeof is_exclusive;
  getsockopt(listener, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<char*>(&is_exclusive),
             &size);
  closesocket(listener);
  EXPECT_TRUE(is_exclusive);
}

}  // namespace
}  // namespace ternd
