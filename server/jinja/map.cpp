#include "server/jinja/map.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "engine/base/error.h"

namespace ternd::jinja {
namespace {

constexpr size_t kMaxUnindexed = 12;

size_t hash_of(std::string_view key) {
  spend_on_scan(key.size());
  return std::hash<std::string_view>()(key);
}

size_t hash_of(const Value& key) {
  const DepthGuard guard;
  if (key.is_string()) return hash_of(key.view());
  if (key.is_number()) return std::hash<double>()(key.real());
  size_t hash = 0;
  if (key.kind() == Value::Kind::kTuple) {
    for (const Value& item : key.items()) hash = hash * 31 + hash_of(item);
  }
  return hash;
}

bool matches(const Value& stored, std::string_view key) {
  return stored.is_string() && stored.view() == key;
}

bool matches(const Value& stored, const Value& key) { return equal(stored, key); }

}  // namespace

bool is_hashable(const Value& value) {
  const DepthGuard guard;
  if (value.kind() == Value::Kind::kTuple) {
    return std::all_of(value.items().begin(), value.items().end(), is_hashable);
  }
  return !value.has_items() && !value.is_dict();
}

template <typename Key>
const Map::Entry* Map::find_entry(const Key& key) const {
  if (index_.empty()) {
    const Entry* found =
        std::find_if(begin(), end(), [&](const Entry& entry) { return matches(entry.key, key); });
    return found == end() ? nullptr : found;
  }
  for (size_t slot = hash_of(key);; ++slot) {
    spend(1);
    const uint32_t position = index_[slot & (index_.size() - 1)];
    if (position == 0) return nullptr;
    if (matches(entries_[position - 1].key, key)) return &entries_[position - 1];
  }
}

const Value* Map::find(std::string_view key) const {
  spend(key.size() / 32);
  const Entry* entry = find_entry(key);
  return entry ? &entry->value : nullptr;
}

const Value* Map::find(const Value& key) const {
  if (key.is_string()) return find(key.view());
  if (!is_hashable(key)) fail("a {} cannot be a key", key.type_name());
  const Entry* entry = find_entry(key);
  return entry ? &entry->value : nullptr;
}

void Map::set(Value key, Value value) {
  if (const Value* existing = find(key)) {
    *const_cast<Value*>(existing) = std::move(value);
    return;
  }
  entries_.push_back({std::move(key), std::move(value)});
  if (2 * size() > index_.size()) {
    rebuild_index();
  } else {
    index_entry(size() - 1);
  }
}

void Map::erase(const Value& key) {
  const Entry* entry = find_entry(key);
  if (!entry) return;
  entries_.erase(entries_.begin() + (entry - begin()));
  rebuild_index();
}

void Map::index_entry(size_t position) {
  const size_t mask = index_.size() - 1;
  size_t slot = hash_of(entries_[position].key);
  for (; index_[slot & mask] != 0; ++slot) spend(1);
  index_[slot & mask] = static_cast<uint32_t>(position + 1);
}

void Map::rebuild_index() {
  index_.clear();
  if (size() <= kMaxUnindexed) return;
  index_.resize(std::bit_ceil(3 * size()));
  for (size_t position = 0; position < size(); ++position) index_entry(position);
}

}  // namespace ternd::jinja
