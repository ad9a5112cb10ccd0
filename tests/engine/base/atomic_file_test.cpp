#include "engine/base/atomic_file.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd::test {
namespace {

namespace fs = std::filesystem;

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

TEST(AtomicFile, ReplacesTheOldFileOnlyOnCommit) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  AtomicFile file(folder / "file");
  file.write(bytes_of("new "));
  file.write(bytes_of("content"));
  EXPECT_EQ(read_file(folder / "file"), "old");
  file.commit();
  EXPECT_EQ(read_file(folder / "file"), "new content");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(AtomicFile, LeavesNothingWithoutACommit) {
  const TemporaryFolder folder;
  AtomicFile(folder / "file").write(bytes_of("half"));
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(AtomicFile, NamesWhyItCannotWrite) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { return AtomicFile(folder / "absent/file"); }, FailsWith("No such file"));
  EXPECT_THAT([&] { return AtomicFile(folder.path()); }, FailsWith("not a regular file"));
}

TEST(PublishFile, MovesTheFileToItsName) {
  const TemporaryFolder folder;
  write_file(folder / "file.part", "content");
  publish_file(folder / "file.part", folder / "file");
  EXPECT_EQ(read_file(folder / "file"), "content");
  EXPECT_FALSE(fs::exists(folder / "file.part"));
}

}  // namespace
}  // namespace ternd::test
