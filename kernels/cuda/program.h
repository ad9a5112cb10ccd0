#pragma once

#include <concepts>
#include <cstddef>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

namespace ternd::cuda {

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

  bool operator==(const Geometry&) const = default;
};

// A kernel takes one struct. Its operator== decides whether a graph can be replayed, since its
// bytes may differ in their padding.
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
    if (void* room = append({kernel, geometry, words_.size(), equal}, sizeof(Parameters))) {
      new (room) Parameters(parameters);
    }
  }

  std::span<const Launch> launches() const { return launches_; }
  const void* parameters(const Launch& launch) const { return &words_[launch.first_word]; }
  void clear();

  bool operator==(const Program& other) const;

 private:
  // Null for an empty grid, which CUDA would refuse.
  void* append(const Launch& launch, size_t bytes);

  std::vector<Launch> launches_;
  std::vector<std::max_align_t> words_;
};

}  // namespace ternd::cuda
