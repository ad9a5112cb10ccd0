#include "engine/base/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "engine/base/descriptor.h"

namespace ternd {

void create_owner_only_folder(const std::filesystem::path& folder) {
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_system_call("create", folder);
}

void write_owner_only_file(const std::filesystem::path& path,
                           std::initializer_list<std::span<const std::byte>> parts) {
  unlink(path.c_str());  // an old file could have another mode, or be a link
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file.is_open()) fail_system_call("create", path);
  try {
    for (const std::span<const std::byte> part : parts) write_all(file, part, path);
  } catch (const Error&) {
    unlink(path.c_str());
    throw;
  }
}

bool read_exact_file(const std::filesystem::path& path,
                     std::initializer_list<std::span<std::byte>> parts) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.is_open()) return false;
  for (std::span<std::byte> part : parts) {
    while (!part.empty()) {
      const ssize_t count = read(file.get(), part.data(), part.size());
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      part = part.subspan(count);
    }
  }
  char surplus = 0;
  return read(file.get(), &surplus, 1) == 0;
}

}  // namespace ternd
