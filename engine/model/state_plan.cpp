#include "engine/model/state_plan.h"

#include <algorithm>

#include "kernels/check.h"

namespace ternd {
namespace {

// What several needs add up to.
struct StateTotals {
  int64_t cache_bytes = 0;
  int tiles = 0;
  int blocks = 0;

  void add(const StateNeed& need) {
    cache_bytes += need.cache.bytes();
    tiles += need.cache.is_turbo() ? need.cache.tiles() : 0;
    blocks += need.blocks;
  }

  // The smallest page with which the blocks of recurrent state, and the tiles that hold a turbo
  // cache's 8-bit copies, take no more than so many pages.
  int64_t page_bytes(int state_pages, int tail_pages, int64_t tile_bytes) const {
    const auto per_page = [](int items, int pages) { return items ? divide_up(items, pages) : 0; };
    return std::max({cache_bytes, per_page(blocks, state_pages) * kStateBlockBytes,
                     per_page(tiles, tail_pages) * tile_bytes});
  }
};

}  // namespace

KvLayer StatePart::kv_layer(const DevicePages& pool) const {
  KvLayer layer{pool.first.at(cache_offset), pool.page_bytes, cache};
  if (cache.is_turbo())
    layer.turbo = {.pool = pool.first, .first_tile = first_tile, .first_strip = first_tile};
  return layer;
}

StateLayer StatePart::state_layer(const DevicePages& pool, const StateLayout& layout) const {
  return {pool.first, pool.page_bytes, first_block, layout};
}

Buffer StatePart::block(const DevicePages& pool, std::span<const PageId> state, int index) const {
  const int64_t per_page = pool.page_bytes / kStateBlockBytes;
  const int place = first_block + index;
  return pool.page(state[place / per_page]).at(place % per_page * kStateBlockBytes);
}

StatePlan plan_state(std::span<const StateNeed> needs, int stages) {
  StatePlan plan;
  StateTotals whole;
  std::vector<StateTotals> by_stage(stages);
  int64_t tile_bytes = 0;
  for (const StateNeed& need : needs) {
    StateTotals& before = by_stage[need.stage];
    plan.parts.push_back({need.cache, before.cache_bytes, before.tiles, before.blocks});
    before.add(need);
    whole.add(need);
    if (!need.cache.is_turbo()) continue;
    TERND_CHECK(tile_bytes == 0 || tile_bytes == need.cache.precise_tile_bytes());
    tile_bytes = need.cache.precise_tile_bytes();
  }

  // Before it is divided among stages, a page holds kPageTokens tokens of every cache, and at least
  // one block and one tile.
  const int64_t page_bytes = whole.page_bytes(whole.blocks, whole.tiles, tile_bytes);
  const auto pages = [&](int64_t items, int64_t item_bytes) {
    return items > 0 ? static_cast<int>(divide_up(items, page_bytes / item_bytes)) : 0;
  };
  plan.state_pages = pages(whole.blocks, kStateBlockBytes);
  plan.tail_pages = pages(whole.tiles, tile_bytes);
  plan.lead_pages = whole.tiles > 0 ? 1 : 0;
  for (const StateTotals& stage : by_stage) {
    plan.page_bytes += plan.stage_page_bytes.emplace_back(
        stage.page_bytes(plan.state_pages, plan.tail_pages, tile_bytes));
  }
  return plan;
}

}  // namespace ternd
