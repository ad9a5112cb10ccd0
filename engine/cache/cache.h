#pragma once

// engine/cache decides which pages hold what: it lends pages to sequences, finds cached prefixes
// and snapshots, evicts by tenants' shares, and moves pages to and from RAM and disk. It reads no
// page.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/cache_index.h"
#include "engine/cache/copy_queue.h"
#include "engine/cache/lease.h"
#include "engine/cache/page_accounts.h"
#include "engine/cache/page_pool.h"
#include "engine/cache/ram_tier.h"
#include "engine/interface/runner.h"
#include "engine/interface/stats.h"

namespace ternd {

// Lends pages to sequences, and keeps what they computed until the pages are needed again.
// In the prefix tree, lead pages are ancestors of the first page and are keyed by its tokens.
// An evicted page moves to the RamTier, if that has room. A lease holds only device pages.
class Cache {
 public:
  explicit Cache(const RunnerLimits& limits);
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;

  const RunnerLimits& limits() const { return limits_; }

  // The part of `lease.pages` that serves its first `length` tokens.
  std::span<const PageId> page_table(const Lease& lease, Position length) const {
    return std::span(lease.pages).first(table_size(length));
  }

  // The part of `lease.window` for one page of tokens.
  std::span<const PageId> window_block(const Lease& lease, int page) const;

  // The snapshot at one of the lease's full pages of tokens, or null if the device has none.
  const Snapshot* device_snapshot(const Lease& lease, int page) const;

  // Sets the account of an empty lease.
  void assign_account(Lease& lease, const Owner& owner);

  void set_time(double seconds) { accounts_.set_time(seconds); }

  // `observer` is told of each cached device page that is about to be freed or overwritten.
  void observe_reuse(std::function<void(PageId)> observer) { before_reuse_ = std::move(observer); }

  // Looks up a prompt. Its empty lease tells its pictures, and what it has swapped out.
  Match find(const std::string& scope, std::span<const Token> tokens,
             const Lease& lease = {}) const;

  // The match for all of `tokens`, where the disk has their snapshots and what the tree lacks.
  Match find_with_disk(const std::string& scope, std::span<const Token> tokens,
                       const Lease& lease) const;

  // How many of the tokens after the first `paged` are known to have been evicted.
  Position evicted_tokens(const std::string& scope, std::span<const Token> tokens,
                          const Lease& lease, Position paged) const;

  // Fills an empty lease with the match and with room for `length` tokens. Changes nothing, and
  // returns false, unless `spare` more pages would still be available. A window has room only for
  // the next step, so the lease must `grow` before each.
  bool acquire(Lease& lease, const Match& match, Position length, int spare);

  // Makes room for `length` tokens, or changes nothing and returns false. The lease gives up its
  // snapshot rather than take a page that is reserved for another account.
  bool grow(Lease& lease, Position length);

  // Whether the lease could get this many more pages without any that another account has reserved.
  bool has_room(const Lease& lease, int pages) const;

  // Whether releasing `holder` would leave pages that `taker` may have.
  bool frees_pages_for(const Lease& holder, const Lease& taker) const;

  // Records that `tokens`, the sequence from its start, are now computed, and puts the pages that
  // they fill into the prefix tree. At a page boundary it takes a snapshot if there is room, and
  // discards the previous one. A window's blocks are discarded as they slide out. With
  // `keep_snapshot`, the state or the window at this boundary is not discarded in that way, and a
  // state goes to RAM if the device has no room.
  void advance(Lease& lease, const std::string& scope, std::span<const Token> tokens,
               bool keep_snapshot);

  // The state or the window at the lease's position, a page boundary, will move to RAM where it
  // would otherwise be discarded.
  void keep_snapshot_in_ram(const Lease& lease);

  // Puts pages that the disk has filled into the prefix tree. If the lease still has `loading_to`
  // set afterwards, it is of no further use.
  void publish_loaded(Lease& lease, const std::string& scope, std::span<const Token> tokens,
                      bool has_snapshots);

  // Lets the lease's snapshot be evicted.
  void release_snapshot(Lease& lease);

  // Empties the lease, and frees anything that it has swapped out.
  void release(Lease& lease);

  // Empties the lease, but first saves its private pages in RAM, if there is room.
  void swap_out(Lease& lease);

  // The caller must run the copies that name a lease's pages before it computes on that lease.
  CopyQueue& copies() { return copies_; }
  int waiting_transfers() const { return copies_.waiting_transfers(); }

  int pages_in_use() const { return pool_.size() - pool_.available() - pages_cached(); }
  int pages_cached() const { return accounts_.idle_pages(); }
  int64_t evictions() const { return evictions_; }
  const PageAccounts& accounts() const { return accounts_; }
  const PageAccounts& host_accounts() const { return ram_.accounts(); }
  HostTierStats host_stats() const { return ram_.stats(); }

  // Checks every count and link, given all the leases that are not empty.
  bool audit(std::span<const Lease* const> leases) const;

 private:
  bool is_alone(const Lease& lease) const;
  bool may_take(const Lease& lease, int pages) const;
  bool is_idle(PageId page) const { return accounts_.idle().contains(page); }
  int unheld_pages_up_to(PageId last) const;
  int table_size(Position length) const { return limits_.lead_pages + pages_for(length); }
  int full_pages(Position length) const { return ternd::full_pages(limits_, length); }
  PageId anchor_at(const Lease& lease, int page) const {
    return lease.pages[limits_.lead_pages + page];
  }

  int hold_path(Lease& lease, PageId last);
  void fill(std::vector<PageId>& pages, int size, AccountId account);
  void evict(AccountId taker);
  void drop_reference(PageId page);
  void hold_page(PageId page);
  void release_page(PageId page);
  void publish_pages(Lease& lease, const std::string& scope, std::span<const Token> tokens);
  void publish(Lease& lease, int index, const std::string& scope, const PageKey& key);
  void move_to_device(PageId copy, PageId page);
  void load_from_ram(Lease& lease, const Match& match);
  std::span<const PageId> private_pages(const Lease& lease);

  // cache_snapshots.cpp has these.
  void restore(Lease& lease, Snapshot& snapshot, int pages_to_come);
  void take_snapshot(Lease& lease, bool keep);
  void hold(Snapshot& snapshot);
  void let_go(Snapshot& snapshot);
  void retire(Snapshot& snapshot);
  void discard(Snapshot& snapshot);
  void move_to_ram(Snapshot& snapshot);

  // cache_window.cpp has these. A lease shares the blocks from its first up to `shared_end`.
  int window_size(int first_page, Position length) const;
  int shared_end(const Lease& lease) const;
  Snapshot& block_at(const Lease& lease, int page) const {
    return *index_.snapshots.find(anchor_at(lease, page));
  }
  int held_window_pages(const Match& match) const;
  void hold_window(const Lease& lease);
  void fill_window(Lease& lease, Position length);
  void load_window(Lease& lease);
  void publish_block(Lease& lease, int page);
  void slide_window(Lease& lease);
  void release_window(Lease& lease);

  // cache_audit.cpp has these.
  bool audit_lease(const Lease& lease) const;
  bool audit_window(const Lease& lease) const;
  void count_holdings(const Lease& lease, std::vector<int>& references,
                      std::vector<int>& snapshot_holders) const;
  bool audit_references(std::span<const Lease* const> leases) const;
  bool audit_idle(const PageAccounts& accounts) const;

  RunnerLimits limits_;
  PagePool pool_;
  CacheIndex index_;  // has a reference to each of its pages
  // A page of the tree is idle when no lease holds it. So is a snapshot, which is queued by its
  // first page. A lease holds a whole path from the root, all of one account, and releases it from
  // the end, so a page is always queued for eviction after its descendants.
  PageAccounts accounts_;
  CopyQueue copies_;
  RamTier ram_;
  std::function<void(PageId)> before_reuse_ = [](PageId) {};
  int64_t evictions_ = 0;

  // These are scratch space, kept so that a step does not allocate.
  std::vector<PageId> new_snapshot_;
  std::vector<PageId> evicted_snapshot_;
  std::vector<PageId> private_pages_;
  std::vector<PageId> loading_;  // the device pages for the part of a path that is in RAM
};

}  // namespace ternd
