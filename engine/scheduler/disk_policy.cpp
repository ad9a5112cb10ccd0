#include "engine/scheduler/disk_policy.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/interface/scheduling_constants.h"

namespace ternd {
namespace {

// Each failure removes one entry, so a disk with many bad ones could keep a sequence waiting.
constexpr int kMostFailedLoads = 3;

}  // namespace

DiskPolicy::DiskPolicy(PageStore& store, Cache& cache, SequenceLists& lists, StepSizer& sizer,
                       const TransferLimiter& limiter)
    : limits_(cache.limits()),
      store_(store),
      cache_(cache),
      lists_(lists),
      sizer_(sizer),
      limiter_(limiter),
      transfers_(limits_, store, cache.copies()) {
  cache.observe_reuse([this](PageId page) { transfers_.before_reuse(page); });
  lists.before_release = [this](Sequence& sequence) { before_release(sequence); };
}

Match DiskPolicy::improve(Sequence& sequence, const Match& match) {
  if (sequence.disk.failed_loads == 0) sequence.disk.hit_without_disk.reset();
  if (match.is_swapped || has_hung_ || sequence.disk.failed_loads >= kMostFailedLoads) return match;
  const std::span<const Token> sought = sequence.reusable_tokens();
  DiskKeys& keys = sequence.disk.keys;
  keys.extend(limits_, sequence.scope(), sought, sequence.media());
  const int entries = full_pages(limits_, static_cast<Position>(sought.size()));
  int stored = full_pages(limits_, match.paged);
  while (stored < entries && store_.contains(keys[stored])) ++stored;

  const auto boundary_at = [&](Position position) {
    return resumable_boundary(sequence.media(), limits_.joins_media, position);
  };
  const Position paged = std::max(0, stored - limits_.lead_pages) * kPageTokens;
  Position end = boundary_at(paged);
  while (end > match.resumable && !has_snapshots(sequence, end)) end = boundary_at(end - 1);
  // This prompt and a stored one diverge here, so a third may too.
  if (paged > std::max(end, match.resumable)) sequence.keep_snapshot_at(paged);
  if (end <= match.resumable) return match;

  const Match longer = cache_.find_with_disk(sequence.scope(), sought.first(end), sequence.lease);
  const double reading = pages_to_read(longer) * (store_.read_seconds() + limiter_.usual_seconds());
  // Until a step has been timed, the disk is taken to be faster, as it nearly always is.
  const double computing = sizer_.prompt_seconds(match.resumable, end);
  if (computing > 0 && reading >= computing) return match;
  if (sequence.disk.failed_loads == 0) sequence.disk.hit_without_disk = match.resumable;
  sequence.disk.computing_seconds = computing;
  return longer;
}

bool DiskPolicy::has_snapshots(const Sequence& sequence, Position boundary) const {
  for (int page = boundary / kPageTokens; page-- > first_anchor(limits_, boundary);) {
    DiskKey key = anchor_key(sequence, page);
    for (int part = 0; part < snapshot_pages(limits_); ++part) {
      key = DiskKeys::snapshot_link(key);
      if (!store_.contains(key)) return false;
    }
  }
  return true;
}

int DiskPolicy::pages_to_read(const Match& match) const {
  const int anchors = match.resumable / kPageTokens - first_anchor(limits_, match.resumable);
  return full_pages(limits_, match.resumable) - full_pages(limits_, match.paged) +
         anchors * snapshot_pages(limits_);
}

void DiskPolicy::load(Sequence& sequence, double now) {
  const Lease& lease = sequence.lease;
  const Position end = lease.loading_to;
  std::vector<DiskPage> pages;
  for (int index = full_pages(limits_, lease.computed); index < full_pages(limits_, end); ++index) {
    pages.push_back({sequence.disk.keys[index], lease.pages[index]});
  }
  for (int page = first_anchor(limits_, end); page < end / kPageTokens; ++page) {
    DiskKey key = anchor_key(sequence, page);
    for (const PageId part :
         limits_.state_pages > 0 ? lease.state : cache_.window_block(lease, page)) {
      key = DiskKeys::snapshot_link(key);
      pages.push_back({key, part});
    }
  }
  // Others' writes must not evict what is about to be read.
  const std::span<const DiskKey> path = sequence.disk.keys.first(full_pages(limits_, end));
  used_.assign(path.begin(), path.end());
  for (const DiskPage& page :
       std::span(pages).subspan(path.size() - full_pages(limits_, lease.computed))) {
    used_.push_back(page.key);
  }
  store_.touch(used_);

  const auto count = static_cast<int>(pages.size());
  const double computing = sequence.disk.computing_seconds;
  const double patience = computing > 0 ? std::max(computing, kDiskPatienceSeconds)
                                        : std::numeric_limits<double>::infinity();
  if (loads_.empty()) active_at_ = now;
  loads_.push_back({&sequence, transfers_.load(std::move(pages)), count, now + patience});
  FairShare::add_served(sequence, count * kPageTokens / kLoadedPerRecomputedToken);
  lists_.move(sequence, Placement::Status::kAwaitingInput);
}

void DiskPolicy::poll(double now) {
  transfers_.advance();
  if (std::exchange(seen_activity_, transfers_.activity()) != transfers_.activity()) {
    active_at_ = now;
    has_hung_ = false;
  }
  has_hung_ = has_hung_ || (!loads_.empty() && now - active_at_ > kDiskPatienceSeconds);
  for (size_t i = 0; i < loads_.size();) {
    const Load load = loads_[i];
    std::optional<int> good = transfers_.finish(load.id);
    if (!good && (has_hung_ || now > load.gives_up_at)) {
      transfers_.cancel(load.id);
      load.sequence->disk.failed_loads = kMostFailedLoads;
      good = 0;
    }
    if (!good) {
      ++i;
      continue;
    }
    loads_.erase(loads_.begin() + static_cast<int64_t>(i));
    end_load(load, *good);
  }
}

// After a failure the good pages stay in the prefix tree, where the next lookup finds them.
void DiskPolicy::end_load(const Load& load, int good_pages) {
  Sequence& sequence = *load.sequence;
  Lease& lease = sequence.lease;
  const int entries = full_pages(limits_, lease.computed) + good_pages;
  const Position end =
      std::min(lease.loading_to, std::max(0, entries - limits_.lead_pages) * kPageTokens);
  const bool is_whole = good_pages == load.pages;
  cache_.publish_loaded(lease, sequence.scope(), sequence.tokens().first(end), is_whole);
  if (!is_whole) {
    ++sequence.disk.failed_loads;
    return lists_.take_pages(sequence);
  }
  save_all(sequence);
  lists_.move(sequence, Placement::Status::kQueued);
}

void DiskPolicy::on_step() {
  std::vector<PageCopy>& copies = cache_.copies().slot_copies();
  transfers_.on_copied(copies);
  copies.clear();
}

void DiskPolicy::before_release(Sequence& sequence) {
  if (const auto load = std::ranges::find(loads_, &sequence, &Load::sequence);
      load != loads_.end()) {
    transfers_.cancel(load->id);
    loads_.erase(load);
  }
  if (sequence.lease.loading_to > 0) return;
  save_all(sequence);
  // The next turn resumes from the lease's latest snapshot.
  const Lease& lease = sequence.lease;
  Position boundary = page_start(lease.computed);
  if (lease.snapshot != nullptr) {
    const auto anchor = std::ranges::find(lease.pages, lease.snapshot->anchor);
    boundary =
        static_cast<int>(anchor - lease.pages.begin() + 1 - limits_.lead_pages) * kPageTokens;
  }
  save_snapshots(sequence, boundary);
}

void DiskPolicy::save_progress(Sequence& sequence, bool with_snapshot) {
  const Lease& lease = sequence.lease;
  DiskState& disk = sequence.disk;
  disk.keys.extend(limits_, sequence.scope(), sequence.tokens_and_drafts().first(lease.computed),
                   sequence.media());
  for (int& index = disk.offered_pages; index < full_pages(limits_, lease.computed); ++index) {
    transfers_.save({disk.keys[index], lease.pages[index]}, disk.keys.parent(index),
                    sequence.owner());
  }
  used_.clear();
  if (with_snapshot) save_snapshots(sequence, lease.computed);
}

// Snapshots within a prompt are not marked as used, so that they are the first to be evicted.
void DiskPolicy::save_all(Sequence& sequence) {
  sequence.disk.offered_pages = 0;
  save_progress(sequence, /*with_snapshot=*/false);
  const std::span<const DiskKey> path = sequence.disk.keys.first(sequence.disk.offered_pages);
  used_.assign(path.begin(), path.end());
  for (const auto& [boundary, keep] : sequence.snapshots()) {
    if (boundary <= sequence.computed() && keep == Sequence::Keep::kInPool) {
      save_snapshots(sequence, boundary);
    }
  }
  store_.touch(used_);
}

// Where the pool has no snapshot of a state, the live one is copied before the next step changes
// it.
void DiskPolicy::save_snapshots(const Sequence& sequence, Position boundary) {
  const Lease& lease = sequence.lease;
  for (int page = first_anchor(limits_, boundary); page < boundary / kPageTokens; ++page) {
    if (const Snapshot* snapshot = cache_.device_snapshot(lease, page)) {
      save_snapshot(sequence, page, snapshot->pages);
    } else if (boundary == lease.computed && sequence.is_settled()) {
      save_snapshot(sequence, page, lease.state);
      std::for_each(lease.state.rbegin(), lease.state.rend(),
                    [this](PageId part) { transfers_.before_reuse(part); });
    }
  }
}

void DiskPolicy::save_snapshot(const Sequence& sequence, int page, std::span<const PageId> pages) {
  DiskKey parent = anchor_key(sequence, page);
  for (const PageId part : pages) {
    used_.push_back(DiskKeys::snapshot_link(parent));
    transfers_.save({used_.back(), part}, parent, sequence.owner());
    parent = used_.back();
  }
}

}  // namespace ternd
