#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/page_key.h"
#include "engine/interface/page_store.h"

namespace ternd {

// The keys under which the disk tier stores one sequence's pages. They form a chain, with a link
// for each entry of the page table. The pages of a snapshot are a side chain from its anchor.
class DiskKeys {
 public:
  // Works out the keys of the full pages of `tokens`. Its earlier calls must have been of prefixes.
  void extend(const RunnerLimits& limits, const std::string& scope, std::span<const Token> tokens,
              std::span<const MediaSpan> media);

  const DiskKey& operator[](int index) const { return keys_[index]; }
  std::span<const DiskKey> first(int count) const { return std::span(keys_).first(count); }
  std::optional<DiskKey> parent(int index) const {
    return index == 0 ? std::nullopt : std::optional(keys_[index - 1]);
  }

  // The key of a snapshot's next page, from that of its anchor or of its previous page.
  static DiskKey snapshot_link(const DiskKey& previous);

 private:
  std::vector<DiskKey> keys_;
};

}  // namespace ternd
