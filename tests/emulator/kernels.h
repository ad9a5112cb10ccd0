#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "tests/emulator/control.h"
#include "tests/emulator/thread.h"

namespace ternd::emulator {

inline constexpr int kMostThreads = 1024;
inline constexpr size_t kSharedBytesUnasked = 48 << 10;

struct Kernel {
  const void* function = nullptr;
  Invoker invoke = nullptr;
  size_t parameter_bytes = 0;
  std::string name;
  int most_threads = 0;
  // The kernel's own variables, and those of all device functions, since it may call any.
  std::vector<std::span<std::byte>> shared_variables;
  size_t static_shared_bytes = 0;  // its own
  std::array<size_t, kMostCards> dynamic_shared_limits{};
};

// The kernels that have been named to the runtime. Their __shared__ variables are statics, which
// it finds by their tags in the program's symbol table.
class Kernels {
 public:
  Kernels();

  void add(const void* function, Invoker invoke, size_t parameter_bytes);
  Kernel* find(const void* function);

 private:
  struct Symbol {
    std::string name;  // mangled
    std::string file;  // empty unless the symbol is local to one
    std::span<std::byte> bytes;
  };

  std::vector<Symbol> functions_;
  std::vector<Symbol> shared_variables_;
  std::unordered_map<const void*, Kernel> kernels_;
};

}  // namespace ternd::emulator
