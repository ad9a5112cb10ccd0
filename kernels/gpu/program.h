#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

namespace ternd::gpu {

struct Extent {
  int x = 1;
  int y = 1;
  int z = 1;

  bool operator==(const Extent&) const = default;
};

struct Geometry {
  Extent blocks;
  int threads = 0;
  int shared_bytes = 0;  // dynamic; the stream opts in to more than 48 KiB
  // Whether it may begin before the launch before it has ended. With CUDA it then waits for itself
  // (see LaunchScope); with Vulkan it must need nothing of that launch.
  bool starts_early = true;

  bool operator==(const Geometry&) const = default;
};

// When a launch began its work and when it ended.
struct LaunchClock {
  using Ticks = unsigned long long;  // nanoseconds, in the type that atomicMax takes

  Ticks start;
  Ticks end;
};

// A kernel takes one struct. Its operator== decides whether a program can be replayed, since its
// bytes may differ in their padding. With CUDA its last member is `LaunchClock* clock`, which
// `launch` sets.
template <typename T>
concept KernelParameters = std::is_trivially_copyable_v<T> && std::equality_comparable<T> &&
                           alignof(T) <= alignof(std::max_align_t);

// A list of launches, as plain data.
class Program {
 public:
  struct Launch {
    const void* kernel;
    Geometry geometry;
    size_t first_word;
    bool (*equal)(const void* a, const void* b);
  };

  template <KernelParameters Parameters>
  void add(const void* kernel, const Geometry& geometry, const Parameters& parameters) {
    const auto equal = [](const void* a, const void* b) {
      return *static_cast<const Parameters*>(a) == *static_cast<const Parameters*>(b);
    };
    new (append({kernel, geometry, words_.size(), equal}, sizeof(Parameters)))
        Parameters(parameters);
  }

  // The parameters of the latest launch of that kernel among the last `within`, or null. They are
  // valid until the next `add`.
  template <KernelParameters Parameters>
  Parameters* find_recent(const void* kernel, size_t within) {
    for (size_t back = 1; back <= within && back <= launches_.size(); ++back) {
      const Launch& launch = launches_[launches_.size() - back];
      if (launch.kernel == kernel) return reinterpret_cast<Parameters*>(&words_[launch.first_word]);
    }
    return nullptr;
  }

  std::span<const Launch> launches() const { return launches_; }
  const void* parameters(const Launch& launch) const { return &words_[launch.first_word]; }
  void clear();

  bool operator==(const Program& other) const;

  // A hash of what a graph cannot change in place: its number of launches, and how they depend on
  // each other.
  uint64_t topology() const;

  // A hash of the kernels and their grids.
  uint64_t fingerprint() const;

 private:
  void* append(const Launch& launch, size_t bytes);

  std::vector<Launch> launches_;
  std::vector<std::max_align_t> words_;
};

}  // namespace ternd::gpu
