#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "engine/interface/page_store.h"

namespace ternd {

class DiskTier;

struct StoredModel {
  std::string name;  // only for `ternd cache` to show
  // A digest of all but the prompt that decides a page's bytes. No page that was stored under
  // another binding is ever found.
  Sha256 binding{};
  int64_t page_bytes = 0;
  int snapshot_pages = 0;  // a snapshot can be saved at once, since the store has slots for two
};

// The store's destructor waits for the reads and writes that it has started, unless the disk hangs.
std::unique_ptr<PageStore> open_model_store(std::shared_ptr<DiskTier> tier, StoredModel model);

}  // namespace ternd
