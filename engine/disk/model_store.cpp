#include "engine/disk/model_store.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/base/utf8.h"
#include "engine/disk/disk_tier.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr int64_t kSlotsBytes = int64_t{64} << 20;
constexpr int64_t kFewestSlots = 4;
constexpr int64_t kMostSlots = 256;
constexpr std::chrono::seconds kLongestWaitAtClose{5};

// What a store shares with the tier's threads. They may outlast it, if the disk hangs.
struct StoreExchange {
  void finish(const DiskResult& result) {
    const std::lock_guard lock(mutex);
    results.push_back(result);
    --unfinished;
    if (results.size() == 1 && wake) wake();
    finished.notify_all();
  }

  std::unique_ptr<std::byte[]> slots;  // costs memory only once it is used
  std::mutex mutex;
  std::condition_variable finished;
  std::vector<DiskResult> results;
  int unfinished = 0;
  std::function<void()> wake;
};

class ModelStore final : public PageStore {
 public:
  ModelStore(std::shared_ptr<DiskTier> tier, StoredModel model)
      : tier_(std::move(tier)),
        model_(std::move(model)),
        slots_(static_cast<int>(
                   std::clamp(kSlotsBytes / model_.page_bytes, kFewestSlots, kMostSlots)) +
               2 * model_.snapshot_pages) {
    exchange_->slots = std::make_unique_for_overwrite<std::byte[]>(slots_ * model_.page_bytes);
  }

  ~ModelStore() override {
    std::unique_lock lock(exchange_->mutex);
    exchange_->wake = nullptr;
    exchange_->finished.wait_for(lock, kLongestWaitAtClose,
                                 [this] { return exchange_->unfinished == 0; });
  }

  int slots() const override { return slots_; }

  std::span<std::byte> slot(int index) override {
    TERND_CHECK(index >= 0 && index < slots_);
    return {&exchange_->slots[index * model_.page_bytes], static_cast<size_t>(model_.page_bytes)};
  }

  bool is_on() const override { return tier_->is_on(); }
  bool contains(const DiskKey& key) const override { return tier_->contains(bound(key)); }

  double read_seconds() const override {
    return static_cast<double>(model_.page_bytes) / tier_->read_bytes_per_second();
  }

  void touch(std::span<const DiskKey> path) override {
    std::vector<DiskKey> keys;
    keys.reserve(path.size());
    for (const DiskKey& key : path) keys.push_back(bound(key));
    tier_->touch(std::move(keys));
  }

  void write(int index, const DiskKey& key, const std::optional<DiskKey>& parent,
             const Owner& owner) override {
    tier_->write(
        {.key = bound(key),
         .parent = parent ? std::optional(bound(*parent)) : std::nullopt,
         .shelf = {shelf_folder(tier_->folder(), owner, model_.binding),
                   {owner.tenant, owner.cache_group, owner.weight, model_.name, model_.page_bytes}},
         .bytes = slot(index)},
        begin_use(index));
  }

  void read(int index, const DiskKey& key) override {
    tier_->read(bound(key), slot(index), begin_use(index));
  }

  void take_results(std::vector<DiskResult>& results) override {
    results.clear();
    const std::lock_guard lock(exchange_->mutex);
    results.swap(exchange_->results);
  }

  void set_on_result(std::function<void()> wake) override {
    const std::lock_guard lock(exchange_->mutex);
    exchange_->wake = std::move(wake);
  }

 private:
  // Both are digests, so this is as good as a digest of the two.
  DiskKey bound(DiskKey key) const {
    for (size_t i = 0; i < key.size(); ++i) key[i] ^= model_.binding[i];
    return key;
  }

  DiskTier::Done begin_use(int index) {
    const std::lock_guard lock(exchange_->mutex);
    ++exchange_->unfinished;
    return [exchange = exchange_, index](bool succeeded) { exchange->finish({index, succeeded}); };
  }

  const std::shared_ptr<DiskTier> tier_;
  const StoredModel model_;
  const int slots_;
  const std::shared_ptr<StoreExchange> exchange_ = std::make_shared<StoreExchange>();
};

}  // namespace

std::unique_ptr<PageStore> open_model_store(std::shared_ptr<DiskTier> tier, StoredModel model) {
  // The name may be a file's, and a label must be short and in UTF-8 to be read again.
  constexpr size_t kLongestNameBytes = 256;
  model.name = to_valid_utf8(model.name.substr(0, kLongestNameBytes));
  tier->await_listing();
  return std::make_unique<ModelStore>(std::move(tier), std::move(model));
}

}  // namespace ternd
