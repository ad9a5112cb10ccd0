#include "kernels/gpu/program.h"

#include <algorithm>

#include "kernels/types.h"

namespace ternd::gpu {
namespace {

// This is FNV-1a, over words in place of bytes.
constexpr uint64_t kEmptyHash = 0xcbf29ce484222325;
uint64_t hash_in(uint64_t hash, uint64_t value) { return (hash ^ value) * 0x100000001b3; }

}  // namespace

void* Program::append(const Launch& launch, size_t bytes) {
  launches_.push_back(launch);
  words_.resize(launch.first_word + divide_up(bytes, sizeof(std::max_align_t)));
  return &words_[launch.first_word];
}

void Program::clear() {
  launches_.clear();
  words_.clear();
}

bool Program::operator==(const Program& other) const {
  return std::ranges::equal(launches_, other.launches_, [&](const Launch& a, const Launch& b) {
    return a.kernel == b.kernel && a.geometry == b.geometry &&
           a.equal(parameters(a), other.parameters(b));
  });
}

uint64_t Program::topology() const {
  uint64_t hash = kEmptyHash;
  for (const Launch& launch : launches_) hash = hash_in(hash, launch.geometry.starts_early ? 1 : 2);
  return hash;
}

uint64_t Program::fingerprint() const {
  uint64_t hash = kEmptyHash;
  for (const auto& [kernel, geometry, first_word, equal] : launches_) {
    hash = hash_in(hash, reinterpret_cast<uintptr_t>(kernel));
    const Extent& blocks = geometry.blocks;
    for (const int size : {blocks.x, blocks.y, blocks.z, geometry.threads})
      hash = hash_in(hash, size);
  }
  return hash;
}

}  // namespace ternd::gpu
