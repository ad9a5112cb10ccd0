#pragma once

// The back end for NVIDIA's GPUs; docs/cuda.md describes it. A program links one of three
// definitions of this header: the real one, absent/ without the toolkit, or the tests' emulated
// one.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/backend.h"

namespace ternd::gpu {}

namespace ternd::cuda {

using namespace gpu;

struct Gpu {
  int index = 0;
  std::string name;
  std::string place;     // such as "cuda:0, sm_86"
  int architecture = 0;  // 86 for sm_86, or 0 if the card is not NVIDIA's
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most that a block may ask for
  int64_t memory_bytes = 0;
  double bytes_per_second = 0;  // the memory's rated bandwidth
  int driver = 0;               // the CUDA version that its driver supports, such as 12040
  bool drives_display = false;
};

// The architectures that this program has code for, such as "sm_86". Empty without CUDA.
std::string built_for();

// Gives at least one, or throws a DeviceError that says why there is none.
std::vector<Gpu> list_gpus();

// Throws a DeviceError if the device cannot run this program's kernels. The back end may be used
// from any thread, one at a time.
std::unique_ptr<Backend> make_backend(int device);

}  // namespace ternd::cuda
