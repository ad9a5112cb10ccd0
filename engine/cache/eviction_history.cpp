#include "engine/cache/eviction_history.h"

#include <algorithm>
#include <functional>

namespace ternd {
namespace {

constexpr int kPoolsRemembered = 8;
constexpr int kLargestPoolRemembered = 8192;  // pages

}  // namespace

EvictionHistory::EvictionHistory(int pages)
    : prefixes_(pages),
      evicted_(size_t{kPoolsRemembered} * std::min(pages, kLargestPoolRemembered)) {}

EvictionHistory::Hash EvictionHistory::start(const std::string& scope) {
  return std::hash<std::string>{}(scope);
}

EvictionHistory::Hash EvictionHistory::extend(Hash prefix, const PageKey& key) {
  const auto add = [&](Hash value) {
    prefix = (prefix ^ (prefix >> 32) ^ value) * 0x9e3779b97f4a7c15 + 1;
  };
  std::ranges::for_each(key.tokens, add);
  for (const MediaSpan& span : key.media) std::ranges::for_each(span.digest, add);
  return prefix ^ (prefix >> 32);
}

void EvictionHistory::note_published(const std::string& scope, PageId parent, const PageKey& key,
                                     PageId page) {
  prefixes_[page] = extend(parent == kNoPage ? start(scope) : prefixes_.get(parent), key);
}

void EvictionHistory::note_evicted(PageId page) {
  const Hash prefix = prefixes_.get(page);
  evicted_[prefix % evicted_.size()] = prefix;
}

}  // namespace ternd
