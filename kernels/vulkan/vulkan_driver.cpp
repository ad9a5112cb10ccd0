#include "kernels/vulkan/vulkan_driver.h"

#include "kernels/gpu/card_signs.h"
#include "kernels/vulkan/vulkan_backend.h"

namespace ternd::vulkan {

Driver driver() {
  Driver row{.name = "vulkan",
             .title = "Vulkan",
             .is_gpu = true,
             .find_cards = find_any_cards,
             .is_optional = true};
#ifdef TERND_HAS_VULKAN
  row.list = list_devices;
  row.open = [](int index, const CpuOptions&) { return make_backend(shared_context(index)); };
#endif
  return row;
}

}  // namespace ternd::vulkan
