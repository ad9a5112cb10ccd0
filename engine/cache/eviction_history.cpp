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

EvictionHistory::Hash EvictionHistory::extend(Hash prefix, PageTokens tokens) {
  for (const Token token : tokens) {
    prefix = (prefix ^ (prefix >> 32) ^ static_cast<Hash>(token)) * 0x9e3779b97f4a7c15 + 1;
  }
  return prefix ^ (prefix >> 32);
}

void EvictionHistory::note_published(const std::string& scope, PageId parent, PageTokens tokens,
                                     PageId page) {
  prefixes_[page] = extend(parent == kNoPage ? start(scope) : prefixes_.get(parent), tokens);
}

void EvictionHistory::note_evicted(PageId page) {
  const Hash prefix = prefixes_.get(page);
  evicted_[prefix % evicted_.size()] = prefix;
}

}  // namespace ternd
