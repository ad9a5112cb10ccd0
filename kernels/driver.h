#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace ternd {

// What is known of a device before it is opened.
struct DeviceInfo {
  int index = 0;  // among its driver's devices
  std::string name;
  bool shares_ram = false;      // it has no memory of its own
  int64_t bytes = 0;            // all of its own memory
  double bytes_per_second = 0;  // that memory's rated bandwidth, or 0 if it is unknown
  int step_tokens = 0;          // the most rows in a step; products reach full speed well below it
  bool drives_display = false;  // a desktop's programs come and go in its memory
  std::string identity;         // the hardware and software that its tuning holds for
  std::string fault;            // why it cannot be used, if it cannot
  bool compiles_late = false;   // a kernel is compiled when it is first launched
  int64_t largest_allocation = 0;  // if a pool cannot be split to get past this, and otherwise 0
};

// Settings that only the CPU's driver reads.
struct CpuOptions {
  int threads = 0;
  std::string_view kernels;  // the name of a kernel set, such as "AVX2" or "scalar"
};

// What the system's files say of a maker's cards, whether or not a driver works.
enum class CardSign {
  kNone,
  kOnBus,        // a card is plugged in, but this process has no device file for it
  kDeviceFiles,  // the maker's driver is installed, and this process can see it
};

// Is told of each kernel that the device has just had to compile, from the thread that waited for
// it.
using CompileWatcher = void (*)(const std::string& kernel, double seconds);

// A way to reach one kind of device. kernels/drivers/drivers.cpp lists them all.
struct Driver {
  std::string_view name;   // as a user picks it: "cuda"
  std::string_view title;  // as a message names it: "CUDA"
  bool is_gpu = false;
  std::string targets;  // the architectures that this build has code for, if that is limited

  // These two are null if the build leaves the driver out. `list` gives at least one device. Both
  // throw a DeviceError that gives the reason if they cannot.
  std::vector<DeviceInfo> (*list)() = nullptr;
  std::unique_ptr<Backend> (*open)(int index, const CpuOptions& options) = nullptr;

  // A driver for one maker's cards can look for them in any build, so that a card is never left
  // unused in silence. `root` holds /sys and /dev.
  std::string_view maker;
  CardSign (*find_cards)(const std::filesystem::path& root) = nullptr;

  // `auto` asks such a driver only if `find_cards` sees one, and does without a card of its that
  // fails, or that a model does not fit on.
  bool is_optional = false;

  // Set if a first start spends long on compiling, and so should show its progress.
  void (*watch_compiling)(CompileWatcher watcher) = nullptr;

  bool is_built() const { return open != nullptr; }
};

}  // namespace ternd
