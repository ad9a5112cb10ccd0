#include "kernels/vulkan/vulkan_driver.h"

#include "kernels/os/os.h"
#include "kernels/vulkan/vulkan_backend.h"

namespace ternd::vulkan {
namespace {

// Asking the loader would bring every installed driver into a process that may need none.
CardSign find_cards(const std::filesystem::path& root) {
  return os::may_have_gpu(root) ? CardSign::kDeviceFiles : CardSign::kNone;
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
