#pragma once

// The back end for Intel's GPUs; docs/sycl.md describes it. It is kernels/cuda, compiled again:
// names.h, simt.h, instructions.h and narrow.h are the layer under those kernels, and queue.cpp the
// one under their Stream. products.cu and attention.cu take the place of those for tensor cores.

#include "kernels/driver.h"

namespace ternd::sycl {

// Every build has this row.
Driver driver();

// The rest exist only in a build with SYCL, and are what the row points to.
std::vector<DeviceInfo> list_devices();
std::unique_ptr<Backend> make_backend(int device);
void watch_compiling(CompileWatcher watcher);

}  // namespace ternd::sycl
