#pragma once

// engine/cache decides which pages hold what: it lends pages to sequences, finds cached prefixes
// and snapshots, evicts by tenants' shares, and moves pages to and from RAM. It reads no page.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/copy_queue.h"
#include "engine/cache/eviction_history.h"
#include "engine/cache/host_pool.h"
#include "engine/cache/page_accounts.h"
#include "engine/cache/page_pool.h"
#include "engine/cache/prefix_tree.h"
#include "engine/cache/snapshot_store.h"
#include "engine/interface/runner.h"
#include "engine/interface/stats.h"

namespace ternd {

constexpr int pages_for(Position tokens) { return divide_up(tokens, kPageTokens); }
constexpr Position page_start(Position position) { return position / kPageTokens * kPageTokens; }

// The smallest pool in which any one request can finish.
constexpr int pages_for_one_request(const RunnerLimits& limits) {
  return limits.lead_pages + pages_for(limits.context) + limits.tail_pages + limits.state_pages;
}

// The part of a paused sequence that is saved in RAM because the prefix tree cannot hold it.
struct SwappedOut {
  std::vector<PageId> pages;  // its unfinished page with any lead pages, its tail, its state
  Position computed = 0;
};

// The pages that one sequence holds. Only the Cache changes a lease. The full, computed pages are
// in the prefix tree, where other leases may share them; the rest are private.
struct Lease {
  std::vector<PageId> pages;  // the lead pages first
  std::vector<PageId> tail;
  std::vector<PageId> state;     // valid at `computed`
  Snapshot* snapshot = nullptr;  // its latest snapshot, which cannot be evicted
  Position computed = 0;
  AccountId account = 0;  // its pages count against this account
  SwappedOut swapped;     // used only while the lease is empty

  bool empty() const { return pages.empty(); }
};

// How much of a prompt is cached. A Match is valid until the next call that allocates pages.
struct Match {
  Position paged = 0;       // tokens whose pages are cached
  Position resumable = 0;   // tokens that can be skipped; checkpointed state needs a snapshot
  PageId last = kNoPage;    // the last full page up to `resumable`
  bool is_swapped = false;  // the tokens after `last` come from Lease::swapped
};

// Lends pages to sequences, and keeps what they computed until the pages are needed again.
// In the prefix tree, lead pages are ancestors of the first page and are keyed by its tokens.
// With a RAM tier, an evicted page moves to RAM, and the tree then knows it by its id there. Its
// descendants and its snapshot are then in RAM too. A lease holds only device pages.
class Cache {
 public:
  explicit Cache(const RunnerLimits& limits);

  // The part of `lease.pages` that serves its first `length` tokens.
  std::span<const PageId> page_table(const Lease& lease, Position length) const {
    return std::span(lease.pages).first(table_size(length));
  }

  // Sets the account of an empty lease.
  void assign_account(Lease& lease, const Owner& owner);

  void set_time(double seconds) { accounts_.set_time(seconds); }

  // Looks up a prompt. For a sequence that was swapped out, `swapped` is SwappedOut::computed.
  Match find(const std::string& scope, std::span<const Token> tokens, Position swapped = 0) const;

  // How many of the tokens after `match.paged` are known to have been evicted.
  Position evicted_tokens(const std::string& scope, std::span<const Token> tokens,
                          const Match& match) const;

  // Fills an empty lease with the match and with room for `length` tokens. Changes nothing, and
  // returns false, unless `spare` more pages would still be available.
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
  // discards the previous one. A snapshot taken with `keep_snapshot` is not discarded in that way,
  // and goes to RAM if the device has no room.
  void advance(Lease& lease, const std::string& scope, std::span<const Token> tokens,
               bool keep_snapshot);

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
  const PageAccounts& host_accounts() const { return host_.accounts; }
  HostTierStats host_stats() const;

  // Checks every count and link, given all the leases that are not empty.
  bool audit(std::span<const Lease* const> leases) const;

 private:
  bool is_alone(const Lease& lease) const;
  bool may_take(const Lease& lease, int pages) const;
  bool is_idle(PageId page) const { return accounts_.idle().contains(page); }
  int unheld_pages_up_to(PageId last) const;
  int table_size(Position length) const { return lead_pages_ + pages_for(length); }
  int full_pages(Position length) const;
  PageTokens key_at(std::span<const Token> tokens, int index) const;

  int hold_path(Lease& lease, PageId last);
  void fill(std::vector<PageId>& pages, int size, AccountId account);
  void evict(AccountId taker);
  void drop_reference(PageId page);
  void hold_page(PageId page);
  void release_page(PageId page);
  void publish(Lease& lease, int index, const std::string& scope, PageTokens tokens);

  void restore(Lease& lease, Snapshot& snapshot, int pages_to_come);
  void take_snapshot(Lease& lease, bool keep);
  void hold_snapshot(Lease& lease, Snapshot& snapshot);
  void discard(Snapshot& snapshot);

  void drop_swapped(Lease& lease);
  bool make_host_room(AccountId account, int pages);
  void evict_from_host(PageId page);
  PageId save(PageId page, AccountId account);
  void load(std::span<const PageId> from, std::span<const PageId> to);
  void save_snapshot(PageId anchor, std::span<const PageId> state, AccountId account);
  void move_to_host(Snapshot& snapshot);
  bool move_to_host(PageId page);
  void move_to_device(PageId copy, PageId page);
  void rename(PageId from, PageId to);
  void load_from_host(Lease& lease, const Match& match);

  bool audit_lease(const Lease& lease) const;
  bool audit_references(std::span<const Lease* const> leases) const;
  bool audit_idle(const PageAccounts& accounts) const;
  bool audit_host() const;

  int state_pages_;
  int lead_pages_;
  int tail_pages_;
  PagePool pool_;
  PrefixTree tree_;  // has a reference to each of its pages
  SnapshotStore snapshots_;
  // A page of the tree is idle when no lease holds it. So is a snapshot, which is queued by its
  // first page. A lease holds a whole path from the root, all of one account, and releases it from
  // the end, so a page is always queued for eviction after its descendants.
  PageAccounts accounts_;
  HostPool host_;  // all its pages are idle, except those that are swapped out
  EvictionHistory history_;
  int64_t evictions_ = 0;
  int swapped_pages_ = 0;
  HostTierStats host_counters_;
  CopyQueue copies_;

  // These are scratch space, kept so that a step does not allocate.
  std::vector<PageId> new_snapshot_;
  std::vector<PageId> new_snapshot_in_host_;
  std::vector<PageId> evicted_snapshot_;
  std::vector<PageId> loading_;  // the device pages for the part of a path that is in RAM
};

}  // namespace ternd
