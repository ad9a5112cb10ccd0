#pragma once

#include <cstdint>
#include <string_view>

#include "server/jinja/value.h"

namespace ternd::jinja {

// Python's dict: keys of any hashable kind, in the order of their insertion.
class Map {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  size_t size() const { return entries_.size(); }
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }

  // These return null for an absent key. The pointer lasts until the next change.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;

  void set(Value key, Value value);
  void set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }
  void erase(const Value& key);

 private:
  template <typename Key>
  const Entry* find_entry(const Key& key) const;
  void index_entry(size_t position);
  void rebuild_index();

  MeteredVector<Entry> entries_;
  // Open addressing; a slot holds a position in `entries_` plus one. Small maps have no index.
  MeteredVector<uint32_t> index_;
};

// Lists and dicts are not hashable, since they can change.
bool is_hashable(const Value& value);

}  // namespace ternd::jinja
