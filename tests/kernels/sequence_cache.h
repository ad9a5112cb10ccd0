#pragma once

#include <numeric>
#include <vector>

#include "tests/kernels/device.h"

namespace ternd::test {

// One layer's cache for one sequence, of any type, with its pages in reverse order. Every byte
// starts as `fill`. A turbo cache has the constants of the plain codec.
struct SequenceCache {
  SequenceCache(const Device& device, const KvLayout& layout, int tokens, int fill)
      : pages(divide_up(tokens, kPageTokens)), precise_pages(1 + layout.tiles()) {
    const int64_t stride =
        std::max(layout.bytes(), layout.is_turbo() ? layout.precise_tile_bytes() : 0);
    const int64_t pool_bytes = (std::ssize(pages) + std::ssize(precise_pages)) * stride;
    std::iota(precise_pages.begin(), precise_pages.end(), 0);
    std::iota(pages.rbegin(), pages.rend(), std::ssize(precise_pages));
    layer = {device->allocate(pool_bytes), stride, layout};
    std::memset(cpu::address(layer.first_page), fill, pool_bytes);

    const int width = layout.heads * layout.head_size;
    const Buffer zeros = device.vector(std::vector<float>(width, 0));
    const Buffer ones = device.vector(std::vector<float>(width, 1));
    layer.turbo = {.bias = {.means = zeros, .page_angles = zeros, .slot_angles = zeros},
                   .key_scales = ones,
                   .value_scales = ones,
                   .pool = layer.first_page};
  }

  Batch batch(Position first, int rows) const {
    Batch result;
    result.add_run(first, std::vector<Token>(rows), pages, 0);
    result.add_precise_pages(std::span(precise_pages).first(1),
                             std::span(precise_pages).subspan(1));
    return result;
  }

  std::vector<PageId> pages;
  std::vector<PageId> precise_pages;
  KvLayer layer;
};

}  // namespace ternd::test
