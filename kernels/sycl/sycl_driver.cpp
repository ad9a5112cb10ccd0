#include "kernels/sycl/sycl_driver.h"

#include "kernels/gpu/card_signs.h"

namespace ternd::sycl {

Driver driver() {
  Driver row{.name = "sycl",
             .title = "SYCL",
             .is_gpu = true,
             .find_cards = find_any_cards,
             .is_optional = true};
#ifdef TERND_HAS_SYCL
  row.list = list_devices;
  row.open = [](int index, const CpuOptions&) { return make_backend(index); };
  row.watch_compiling = watch_compiling;
#endif
  return row;
}

}  // namespace ternd::sycl
