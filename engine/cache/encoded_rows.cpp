#include "engine/cache/encoded_rows.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ternd {
namespace {

constexpr int64_t kLeastEntryBytes = 128 << 10;  // keeps the list short enough to search

// A hit that reaches the text after a span lacks fewer of its rows than this.
constexpr int kLastRows = kPageTokens;

}  // namespace

int64_t EncodedRowCache::Entry::bytes() const {
  return std::max(kLeastEntryBytes, static_cast<int64_t>(std::span(rows->values).size_bytes()));
}

std::shared_ptr<EncodedRows> EncodedRowCache::find(const std::string& scope, const MediaSpan& span,
                                                   int first_row) {
  const auto entry = locate(scope, span);
  if (entry == entries_.end() || entry->rows->first_row > first_row) return nullptr;
  entries_.splice(entries_.end(), entries_, entry);
  return entry->rows;
}

void EncodedRowCache::add(const std::string& scope, const MediaSpan& span,
                          std::shared_ptr<EncodedRows> rows, AccountId account, double weight) {
  if (const auto earlier = locate(scope, span); earlier != entries_.end()) entries_.erase(earlier);
  entries_.push_back({scope, span.digest, std::move(rows), account, weight});
  while (shrink()) {
  }
}

auto EncodedRowCache::locate(const std::string& scope, const MediaSpan& span)
    -> std::list<Entry>::iterator {
  return std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.digest == span.digest && entry.scope == scope;
  });
}

// Frees some bytes, and returns false if there was no need.
bool EncodedRowCache::shrink() {
  int64_t total = 0;
  std::map<AccountId, double> loads;
  for (const Entry& entry : entries_) {
    total += entry.bytes();
    loads[entry.account] += static_cast<double>(entry.bytes()) / entry.weight;
  }
  if (total <= bytes_) return false;
  const AccountId heaviest =
      std::ranges::max_element(loads, {}, [](const auto& load) { return load.second; })->first;
  for (Entry& entry : entries_) {
    const EncodedRows& rows = *entry.rows;
    const int cut = static_cast<int>(rows.values.size() / rows.width) - kLastRows;
    if (joins_media_ || entry.account != heaviest || cut <= 0) continue;
    // A sequence may still be reading the whole, so this makes a copy.
    const std::span<const float> last = std::span(rows.values).subspan(cut * rows.width);
    entry.rows = std::make_shared<EncodedRows>(
        EncodedRows{{last.begin(), last.end()}, rows.width, rows.first_row + cut});
    return true;
  }
  entries_.erase(std::ranges::find(entries_, heaviest, &Entry::account));
  return true;
}

}  // namespace ternd
