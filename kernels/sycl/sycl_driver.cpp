#include "kernels/sycl/sycl_driver.h"

#include "kernels/os/os.h"

namespace ternd::sycl {
namespace {

// Asking the runtime would load its drivers into a process that may need none.
CardSign find_cards(const std::filesystem::path& root) {
  return os::may_have_gpu(root) ? CardSign::kDeviceFiles : CardSign::kNone;
}

}  // namespace

Driver driver() {
  Driver row{.name = "sycl",
             .title = "SYCL",
             .is_gpu = true,
             .find_cards = find_cards,
             .is_optional = true};
#ifdef TERND_HAS_SYCL
  row.list = list_devices;
  row.open = [](int index, const CpuOptions&) { return make_backend(index); };
  row.watch_compiling = watch_compiling;
#endif
  return row;
}

}  // namespace ternd::sycl
