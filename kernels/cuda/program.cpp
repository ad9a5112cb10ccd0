#include "kernels/cuda/program.h"

#include <algorithm>

#include "kernels/types.h"

namespace ternd::cuda {

void* Program::append(const Launch& launch, size_t bytes) {
  const Extent& blocks = launch.geometry.blocks;
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return nullptr;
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

}  // namespace ternd::cuda
