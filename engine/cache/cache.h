#pragma once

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

// What a paused sequence has in RAM beyond its full pages.
struct Parked {
  std::vector<PageId> pages;  // its unfinished page with any lead pages, its tail, its state
  Position computed = 0;
};

// What one sequence holds. Only the Cache changes it. Its full computed pages are in the prefix
// tree, where others may share them; the rest are its own.
struct Lease {
  std::vector<PageId> pages;  // the lead pages first
  std::vector<PageId> tail;
  std::vector<PageId> state;     // valid at `computed`
  Snapshot* snapshot = nullptr;  // its latest, safe from eviction
  Position computed = 0;
  AccountId account = 0;  // that pays for its pages
  Parked parked;          // only while it is empty

  bool empty() const { return pages.empty(); }
};

// How much of a prompt the cache knows. It holds until the next call that allocates.
struct Match {
  Position paged = 0;      // tokens whose pages are there
  Position resumable = 0;  // with checkpointed state, only as far as the deepest snapshot
  PageId last = kNoPage;   // the last full page up to `resumable`
  bool is_parked = false;  // the rest is what the lease has parked
};

// Lends pages to sequences, and keeps what they computed until the pages are needed again.
// In the prefix tree, lead pages are ancestors of the first page and are keyed by its tokens.
// With a RAM tier, what is evicted moves there, and the tree then names it by its page in RAM. The
// descendants of such a page are in RAM too, and so is its snapshot. A lease has only device pages.
class Cache {
 public:
  explicit Cache(const RunnerLimits& limits);

  // The part of `lease.pages` that serves its first `length` tokens.
  std::span<const PageId> page_table(const Lease& lease, Position length) const {
    return std::span(lease.pages).first(table_size(length));
  }

  // Says whose an empty lease is.
  void enroll(Lease& lease, const Owner& owner);

  // In seconds, on any one clock.
  void set_time(double now) { accounts_.set_time(now); }

  // `parked` is how far the lease that it is for was computed, if that was parked.
  Match find(const std::string& scope, std::span<const Token> tokens, Position parked = 0) const;

  // How many of the tokens after `match.paged` are known to have been evicted.
  Position evicted_tokens(const std::string& scope, std::span<const Token> tokens,
                          const Match& match) const;

  // Fills an empty lease with the match and with room for `length` tokens. Changes nothing, and
  // returns false, unless `spare` more pages would still be available.
  bool acquire(Lease& lease, const Match& match, Position length, int spare);

  // Makes room for `length` tokens, or changes nothing and returns false. The lease gives up its
  // snapshot rather than take a page that is reserved for another account.
  bool grow(Lease& lease, Position length);

  // Without any page that is reserved for another account.
  bool has_room(const Lease& lease, int pages) const;

  // Whether releasing `holder` would leave pages that `taker` may have.
  bool would_yield(const Lease& holder, const Lease& taker) const;

  // Records that `tokens`, the sequence from its start, are now computed, and publishes the pages
  // that they fill. At a page boundary it takes a snapshot, if there is room. That replaces the
  // lease's previous one, unless that one was taken with `keep_snapshot`. Such a one goes to RAM if
  // the device has no room.
  void advance(Lease& lease, const std::string& scope, std::span<const Token> tokens,
               bool keep_snapshot);

  // Lets the lease's snapshot be evicted.
  void release_snapshot(Lease& lease);

  // It lets go of what it has parked as well.
  void release(Lease& lease);

  // Empties the lease, but keeps in RAM what the tree and the snapshots lack, if there is room.
  void park(Lease& lease);

  // Hands over the copies that must run, in order, before any further segment. Until they have
  // run nothing is written, so a page may be freed and reused while a copy still names it.
  void take_copies(std::vector<PageCopy>& copies) { copies_.take_all(copies); }

  // Or only some may be issued, within a number of transfers to or from RAM. Then a lease may be in
  // a step only if `issue_copies` has returned true.
  int waiting_transfers() const { return copies_.waiting_transfers(); }
  bool issue_copies(const Lease& lease, int& transfers);
  void issue_oldest_copies(int transfers) { copies_.issue_oldest(transfers); }
  void take_issued_copies(std::vector<PageCopy>& copies) { copies_.take_issued(copies); }

  int pages_in_use() const { return pool_.size() - pool_.available() - pages_cached(); }
  int pages_cached() const { return accounts_.idle_pages(); }
  int pages_of(AccountId account, double weight) const {
    return accounts_.pages_of(account, weight);
  }
  int64_t evictions() const { return evictions_; }
  int host_pages_of(AccountId account, double weight) const {
    return host_.holdings().pages_of(account, weight);
  }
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
  void checkpoint(Lease& lease, bool keep);
  void copy_state(std::span<const PageId> from, std::span<const PageId> to);
  void hold_snapshot(Lease& lease, Snapshot& snapshot);
  void discard(Snapshot& snapshot);

  void drop_parked(Lease& lease);
  bool make_host_room(AccountId account, int pages);
  void evict_from_host(PageId page);
  PageId save(PageId page, AccountId account);
  void load(std::span<const PageId> from, std::span<const PageId> to);
  void save_snapshot(PageId anchor, std::span<const PageId> state, AccountId account);
  void spill(Snapshot& snapshot);
  bool spill(PageId page);
  void promote(PageId copy, PageId page);
  void rename(PageId from, PageId to);
  void load_from_host(Lease& lease, const Match& match);

  bool audit_lease(const Lease& lease) const;
  bool audit_references(std::span<const Lease* const> leases) const;
  bool audit_idle(const PageAccounts& holdings, PageId first) const;
  bool audit_host() const;
  AccountId account_of(PageId page) const;

  int state_pages_;
  int lead_pages_;
  int tail_pages_;
  PagePool pool_;
  PrefixTree tree_;  // has a reference to each of its pages
  SnapshotStore snapshots_;
  // Idle are the tree pages that no lease holds, and each snapshot that none holds, by its first
  // page. A lease holds a whole path and lets go from its tip, and a path is all of one account, so
  // a page is queued after all its descendants.
  PageAccounts accounts_;
  HostPool host_;  // where all but parked pages are idle, in the same order
  EvictionHistory history_;
  int64_t evictions_ = 0;
  int parked_pages_ = 0;
  HostTierStats host_counters_;
  CopyQueue copies_;

  // Scratch.
  std::vector<PageId> new_snapshot_;
  std::vector<PageId> new_snapshot_in_host_;
  std::vector<PageId> spilled_;
  std::vector<PageId> loading_;  // the device pages for the part of a path that is in RAM
};

}  // namespace ternd
