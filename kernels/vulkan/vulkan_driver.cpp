#include "kernels/vulkan/vulkan_driver.h"

#include "kernels/vulkan/vulkan_backend.h"

namespace ternd::vulkan {
namespace {

// Asking the loader would bring every installed driver into a process that may need none.
CardSign find_cards(const std::filesystem::path& root) {
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(root / "dev/dri", ignored)) {
    if (file.path().filename().string().starts_with("renderD")) return CardSign::kDeviceFiles;
  }
  return CardSign::kNone;
}

}  // namespace

Driver driver() {
  Driver row{.name = "vulkan",
             .title = "Vulkan",
             .is_gpu = true,
             .find_cards = find_cards,
             .is_optional = true};
#ifdef TERND_HAS_VULKAN
  row.list = list_devices;
  row.open = [](int index, const CpuOptions&) { return make_backend(shared_context(index)); };
#endif
  return row;
}

}  // namespace ternd::vulkan
