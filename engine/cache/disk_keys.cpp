#include "engine/cache/disk_keys.h"

namespace ternd {

// A scope's digest starts with a word, a page's with a key and has 64 tokens, and a snapshot's link
// is a key alone, so no two kinds can have the same input.
void DiskKeys::extend(const RunnerLimits& limits, const std::string& scope,
                      std::span<const Token> tokens, std::span<const MediaSpan> media) {
  const auto bytes = [](const auto& values) { return std::as_bytes(std::span(values)); };
  const int end = full_pages(limits, static_cast<Position>(tokens.size()));
  for (auto index = static_cast<int>(keys_.size()); index < end; ++index) {
    const PageKey key = page_key(limits, tokens, media, index);
    const DiskKey previous = index == 0 ? sha256_of("scope " + scope) : keys_.back();
    const std::vector<SpanMark> marks(key.media.begin(), key.media.end());
    keys_.push_back(sha256_of({bytes(previous), bytes(key.tokens), bytes(marks)}));
  }
}

DiskKey DiskKeys::snapshot_link(const DiskKey& previous) {
  return sha256_of({std::as_bytes(std::span(previous))});
}

}  // namespace ternd
