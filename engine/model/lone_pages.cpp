#include "engine/model/lone_pages.h"

#include <numeric>

#include "engine/model/state_plan.h"

namespace ternd {
namespace {

int lone_window_pages(const RunnerLimits& limits, int length) {
  const WindowPlan window{limits.window_tokens, limits.window_pages};
  return static_cast<int>(window.most_pages(length, limits.step_tokens));
}

}  // namespace

int LonePages::count(const RunnerLimits& limits, int length) {
  return limits.lead_pages + divide_up(length, kPageTokens) + limits.tail_pages +
         limits.state_pages + lone_window_pages(limits, length);
}

LonePages::LonePages(const RunnerLimits& limits, int length, std::span<const PageId> ids) {
  std::vector<PageId> first_pages(count(limits, length));
  std::iota(first_pages.begin(), first_pages.end(), 0);
  if (ids.empty()) ids = first_pages;
  TERND_CHECK(ids.size() >= first_pages.size());
  const auto take = [&](int pages) {
    std::vector<PageId> taken(ids.begin(), ids.begin() + pages);
    ids = ids.subspan(pages);
    return taken;
  };
  const int token_pages = divide_up(length, kPageTokens);
  tokens_ = take(limits.lead_pages + token_pages);
  tail_ = take(limits.tail_pages);
  state_ = take(limits.state_pages);
  const std::vector<PageId> blocks = take(lone_window_pages(limits, length));
  window_.resize(size_t{1} * token_pages * limits.window_pages);
  for (size_t i = 0; i < window_.size(); ++i) window_[i] = blocks[i % blocks.size()];
}

}  // namespace ternd
