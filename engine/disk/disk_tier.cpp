#include "engine/disk/disk_tier.h"

#include <cmath>
#include <utility>

namespace ternd {
namespace {

constexpr int kReadingThreads = 2;
constexpr std::chrono::seconds kTidyInterval{1};
constexpr std::chrono::milliseconds kLongestWaitForListing{1500};
constexpr std::chrono::seconds kHungAfter{10};

// Touches only order evictions, so a disk that falls this far behind goes without more.
constexpr size_t kMostWaitingTouches = 256;

// What is assumed of a disk until it is measured. The estimate drifts back to this while nothing is
// read, since a disk that once seemed too slow would otherwise never be tried again.
constexpr double kAssumedSecondsPerByte = 1 / 1e9;
constexpr double kForgettingSeconds = 300;
constexpr double kWeightOfOneRead = 1.0 / 16;

DiskTime disk_now() { return DiskTime::clock::now(); }

}  // namespace

DiskTier::DiskTier(DiskTierOptions options)
    : options_(std::move(options)),
      keeper_(options_.folder, options_.limits),
      seconds_per_byte_(kAssumedSecondsPerByte) {
  threads_.emplace_back([this](const std::stop_token& stop) { keep(stop); });
  for (int i = 0; i < kReadingThreads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { serve_reads(stop); });
  }
}

void DiskTier::await_listing() {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, made_at_ + kLongestWaitForListing, [this] { return is_listed_; });
}

// Writes may wait behind the first listing, so the tier counts as on during it.
bool DiskTier::is_on() const {
  const std::lock_guard lock(mutex_);
  if (is_listed_ && !is_open_) return false;
  return waiting_since_.empty() || Clock::now() - *waiting_since_.begin() < kHungAfter;
}

double DiskTier::read_bytes_per_second() const {
  const std::lock_guard lock(mutex_);
  return 1 / believed_seconds_per_byte();
}

double DiskTier::believed_seconds_per_byte() const {
  const std::chrono::duration<double> idle = Clock::now() - measured_at_;
  return std::lerp(kAssumedSecondsPerByte, seconds_per_byte_,
                   std::exp(-idle.count() / kForgettingSeconds));
}

DiskStats DiskTier::stats() const {
  DiskStats stats = keeper_.stats();
  stats.is_on = is_on();
  stats.read_bytes_per_second = read_bytes_per_second();
  const std::lock_guard lock(mutex_);
  stats.counters.outages = outages_;
  return stats;
}

void DiskTier::touch(std::vector<DiskKey> path) {
  const std::lock_guard lock(mutex_);
  if (changes_.size() >= kMostWaitingTouches) return;
  changes_.push_back({.touched = std::move(path)});
  changed_.notify_all();
}

void DiskTier::write(PageToWrite page, Done done) {
  const std::lock_guard lock(mutex_);
  changes_.push_back({.page = std::move(page), .done = std::move(done)});
  changed_.notify_all();
}

void DiskTier::read(const DiskKey& key, std::span<std::byte> page, Done done) {
  const std::lock_guard lock(mutex_);
  reads_.push_back({key, page, std::move(done)});
  changed_.notify_all();
}

template <typename Work>
void DiskTier::off_on_failure(const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    end_listing(false);
    keeper_.close();
    maintain_at_ = Clock::now() + options_.outage;
    const std::string cause = describe_failure(error);
    if (std::exchange(cause_, cause) != cause && options_.on_change) options_.on_change(cause);
  }
}

// Gives the seconds that `work` took. It must not throw.
template <typename Work>
double DiskTier::timed(const Work& work) {
  const Clock::time_point began_at = Clock::now();
  std::unique_lock lock(mutex_);
  const auto waiting = waiting_since_.insert(began_at);
  lock.unlock();
  work();
  lock.lock();
  waiting_since_.erase(waiting);
  return std::chrono::duration<double>(Clock::now() - began_at).count();
}

void DiskTier::end_listing(bool is_open) {
  const std::lock_guard lock(mutex_);
  if (!is_open && (is_open_ || !is_listed_)) ++outages_;
  is_listed_ = true;
  is_open_ = is_open;
  changed_.notify_all();
}

void DiskTier::keep(const std::stop_token& stop) {
  while (true) {
    if (Clock::now() >= maintain_at_ && !stop.stop_requested()) maintain(stop);
    std::unique_lock lock(mutex_);
    if (!changed_.wait_until(lock, stop, maintain_at_, [this] { return !changes_.empty(); })) {
      if (stop.stop_requested()) return;
      continue;
    }
    const Change change = std::move(changes_.front());
    changes_.pop_front();
    lock.unlock();
    apply(change);
  }
}

// Only this thread changes `is_open_`, so it reads that without the lock.
void DiskTier::maintain(const std::stop_token& stop) {
  const auto open = [&] {
    if (!keeper_.open(disk_now(), stop, [this] { end_listing(true); })) return end_listing(false);
    if (!std::exchange(cause_, {}).empty() && options_.on_change) options_.on_change({});
  };
  if (is_open_) {
    // Tidying is frequent, so it is usually the first to meet a disk that has hung.
    timed([&] { off_on_failure([&] { keeper_.tidy(disk_now()); }); });
  } else {
    off_on_failure(open);
  }
  if (is_open_) maintain_at_ = Clock::now() + kTidyInterval;
}

void DiskTier::apply(const Change& change) {
  bool is_stored = false;
  if (is_open_ && change.done) {
    timed([&] { off_on_failure([&] { is_stored = keeper_.write(change.page, disk_now()); }); });
  } else if (is_open_) {
    timed([&] { off_on_failure([&] { keeper_.touch(change.touched, disk_now()); }); });
  }
  if (change.done) change.done(is_stored);
}

void DiskTier::serve_reads(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !reads_.empty(); })) {
    const Read next = std::move(reads_.front());
    reads_.pop_front();
    ++reading_;
    lock.unlock();
    bool is_good = false;
    const double seconds = timed([&] { is_good = keeper_.read(next.key, next.page, disk_now()); });
    lock.lock();
    if (is_good) {
      const double per_byte = seconds / reading_ / static_cast<double>(next.page.size());
      seconds_per_byte_ = std::lerp(believed_seconds_per_byte(), per_byte, kWeightOfOneRead);
      measured_at_ = Clock::now();
    }
    --reading_;
    lock.unlock();
    next.done(is_good);
    lock.lock();
  }
}

}  // namespace ternd
