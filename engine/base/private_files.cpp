#include "engine/base/private_files.h"

#include "engine/base/descriptor.h"

namespace ternd {

void create_owner_only_folder(const std::filesystem::path& folder) {
  if (!create_folder_for_owner(folder)) fail_system_call("create", folder);
}

void write_owner_only_file(const std::filesystem::path& path,
                           std::initializer_list<std::span<const std::byte>> parts) {
  std::error_code ignored;
  std::filesystem::remove(path, ignored);  // an old file could have another mode, or be a link
  const Descriptor file = create_new_file(path, 0600);
  if (!file.is_open()) fail_system_call("create", path);
  try {
    for (const std::span<const std::byte> part : parts) write_all(file, part, path);
  } catch (const Error&) {
    std::filesystem::remove(path, ignored);
    throw;
  }
}

bool read_exact_file(const std::filesystem::path& path,
                     std::initializer_list<std::span<std::byte>> parts) {
  const Descriptor file = open_to_read(path);
  if (!file.is_open()) return false;
  for (std::span<std::byte> part : parts) {
    while (!part.empty()) {
      const int64_t count = read_some(file, part);
      if (count <= 0) return false;
      part = part.subspan(count);
    }
  }
  std::byte surplus{};
  return read_some(file, {&surplus, 1}) == 0;
}

}  // namespace ternd
