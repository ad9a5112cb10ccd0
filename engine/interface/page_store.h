#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/base/sha256.h"
#include "engine/interface/request.h"

namespace ternd {

// Names the content of one page on disk. It is a digest of the scope and of all that the page was
// computed from, so that no prompt can be made to pass for another.
using DiskKey = Sha256;

struct DiskResult {
  int slot = 0;
  bool succeeded = false;
};

// One model's view of the disk tier. Pages go to and from it through slots, which are pages of host
// memory. No method waits for the disk, and only the engine thread calls them.
class PageStore {
 public:
  virtual ~PageStore() = default;

  virtual int slots() const = 0;
  virtual std::span<std::byte> slot(int index) = 0;

  // False while the tier is off, as after a disk has filled. It then contains nothing.
  virtual bool is_on() const = 0;

  // Whether a read is worth trying. It may still fail.
  virtual bool contains(const DiskKey& key) const = 0;

  // The measured time that reading takes for each page.
  virtual double read_seconds() const = 0;

  // Marks the pages as used now. Each comes after its parent, and will be evicted before it.
  virtual void touch(std::span<const DiskKey> path) = 0;

  // These two each end with one result, and the slot is the store's until then. Writes happen in
  // order. A page is of no use without its parent, so its write fails if the store lacks that. A
  // read fails if the page is missing, expired or damaged, and the store then no longer contains
  // it.
  virtual void write(int slot, const DiskKey& key, const std::optional<DiskKey>& parent,
                     const Owner& owner) = 0;
  virtual void read(int slot, const DiskKey& key) = 0;

  // Replaces `results` with those that have come since the last call.
  virtual void take_results(std::vector<DiskResult>& results) = 0;

  // `wake` is called from another thread when there is a result to take.
  virtual void set_on_result(std::function<void()> wake) = 0;
};

}  // namespace ternd
