#include "engine/model/state_plan.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace ternd {
namespace {

// Fills pages of one size with items, in order. An item starts at a multiple of its own size.
class PageFiller {
 public:
  explicit PageFiller(int64_t page_bytes) : page_bytes_(page_bytes) {}

  // Returns the number that the first would have if the pages held only items of this size.
  int add(int count, int64_t bytes) {
    if (count == 0) return 0;
    const int64_t per_page = page_bytes_ / bytes;
    const int64_t first = last_page_ * per_page + std::min(divide_up(used_bytes_, bytes), per_page);
    const int64_t last = first + count - 1;
    last_page_ = last / per_page;
    used_bytes_ = (last % per_page + 1) * bytes;
    return static_cast<int>(first);
  }

  int pages() const { return used_bytes_ > 0 ? static_cast<int>(last_page_) + 1 : 0; }
  int64_t used_bytes() const { return used_bytes_; }

 private:
  int64_t page_bytes_;
  int64_t last_page_ = 0;
  int64_t used_bytes_ = 0;  // of that page
};

// A page holds kPageTokens tokens of every cache that has no window, and any one other item.
int64_t least_page_bytes(std::span<const StateNeed> needs) {
  int64_t token_bytes = 0;
  int64_t item_bytes = 0;
  for (const StateNeed& need : needs) {
    if (need.window == 0) token_bytes += need.cache.bytes();
    item_bytes = std::max({item_bytes, need.cache.bytes(), need.blocks > 0 ? kStateBlockBytes : 0,
                           need.cache.is_turbo() ? need.cache.precise_tile_bytes() : 0});
  }
  return std::max(token_bytes, item_bytes);
}

// A page grows a little if it then holds one more of the caches that have a window.
int64_t whole_page_bytes(std::span<const StateNeed> needs) {
  constexpr int kMostGrowthPercent = 3;
  const int64_t least = least_page_bytes(needs);
  const auto sliding = std::ranges::find_if(needs, &StateNeed::window);
  if (sliding == needs.end()) return least;
  const int64_t grown = round_up(least, sliding->cache.bytes());
  return (grown - least) * 100 <= least * kMostGrowthPercent ? grown : least;
}

// Gives the parts their places, and counts the pages of each kind.
StatePlan fill_pages(std::span<const StateNeed> needs, int64_t page_bytes) {
  StatePlan plan;
  PageFiller windows(page_bytes), strips(page_bytes), tiles(page_bytes), blocks(page_bytes);
  int64_t token_bytes = 0;
  for (const StateNeed& need : needs) {
    const KvLayout& cache = need.cache;
    const int precise = cache.is_turbo() ? cache.tiles() : 0;
    StatePart part{.cache = cache,
                   .cache_offset = token_bytes,
                   .first_tile = tiles.add(precise, cache.precise_tile_bytes()),
                   .first_block = blocks.add(need.blocks, kStateBlockBytes),
                   .first_strip = strips.add(precise, cache.precise_strip_bytes())};
    if (need.window == 0) {
      token_bytes += cache.bytes();
    } else {
      windows.add(1, cache.bytes());
      part.cache_offset = windows.used_bytes() - cache.bytes();
      part.window_page.index = windows.pages() - 1;
      plan.window.tokens = std::max(plan.window.tokens, need.window);
    }
    plan.parts.push_back(part);
  }
  plan.state_pages = blocks.pages();
  plan.lead_pages = strips.pages();
  plan.tail_pages = tiles.pages();
  plan.window.pages = windows.pages();
  return plan;
}

// The smallest page with which one stage's needs take no more pages than the whole model's do.
int64_t stage_page_bytes(std::span<const StateNeed> needs, const StatePlan& whole,
                         int64_t whole_bytes) {
  int64_t least = least_page_bytes(needs);
  for (int64_t most = whole_bytes; least < most;) {
    const int64_t middle = std::midpoint(least, most);
    const StatePlan plan = fill_pages(needs, middle);
    if (plan.state_pages <= whole.state_pages && plan.lead_pages <= whole.lead_pages &&
        plan.tail_pages <= whole.tail_pages && plan.window.pages <= whole.window.pages) {
      most = middle;
    } else {
      least = middle + 1;
    }
  }
  return least;
}

}  // namespace

KvLayer StatePart::kv_layer(const DevicePages& pool) const {
  KvLayer layer{pool.first.at(cache_offset), pool.page_bytes, cache, {}, window_page};
  if (!cache.is_turbo()) return layer;
  layer.turbo = {.pool = pool.first,
                 .first_tile = first_tile,
                 .first_strip = first_strip,
                 .lead_pages = lead_pages};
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
  const int64_t whole_bytes = whole_page_bytes(needs);
  StatePlan plan = fill_pages(needs, whole_bytes);
  for (int stage = 0; stage < stages; ++stage) {
    std::vector<StateNeed> own;
    std::ranges::copy_if(needs, std::back_inserter(own),
                         [&](const StateNeed& need) { return need.stage == stage; });
    const int64_t bytes = stage_page_bytes(own, plan, whole_bytes);
    plan.page_bytes += plan.stage_page_bytes.emplace_back(bytes);
    const std::vector<StatePart> parts = fill_pages(own, bytes).parts;
    auto next = parts.begin();
    for (size_t i = 0; i < needs.size(); ++i) {
      if (needs[i].stage != stage) continue;
      StatePart& part = plan.parts[i] = *next++;
      part.lead_pages = plan.lead_pages;
      if (needs[i].window > 0) part.window_page.count = plan.window.pages;
    }
  }
  const auto ringed = std::ranges::max_element(needs, {}, &StateNeed::ring);
  if (ringed != needs.end() && ringed->ring > 0) {
    plan.state_pages += ringed->ring * plan.window.pages;
    plan.window = {};
  }
  return plan;
}

}  // namespace ternd
