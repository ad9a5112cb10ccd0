#include "server/jinja/sequences.h"

#include <algorithm>
#include <map>

#include "engine/base/error.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

struct Stride {
  int64_t first;
  int64_t count;
  int64_t step;
};

Stride resolve(size_t size, const Value& start, const Value& stop, const Value& step_value) {
  const auto length = static_cast<int64_t>(size);
  const int64_t asked = step_value.is_none() ? 1 : step_value.integer();
  if (asked == 0) fail("the step of a slice is zero");
  const int64_t step = std::clamp(asked, -length - 1, length + 1);
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = length + low;
  const auto bound = [&](const Value& index, int64_t absent) {
    if (index.is_none()) return absent;
    return std::clamp(index.integer() + (index.integer() < 0 ? length : 0), low, high);
  };
  const int64_t first = bound(start, step > 0 ? low : high);
  const int64_t end = bound(stop, step > 0 ? high : low);
  const int64_t distance = step > 0 ? end - first : first - end;
  return {first, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step};
}

Values take(const Values& items, const Stride& stride) {
  Values taken;
  taken.reserve(stride.count);
  for (int64_t i = 0; i < stride.count; ++i) taken.push_back(items[stride.first + i * stride.step]);
  return taken;
}

Text take(const Text& text, const Stride& stride) {
  if (stride.step != 1) return join(take(split_characters(text), stride), {});
  const size_t begin = character_offset(text.view(), stride.first);
  return text.slice(begin, begin + character_offset(text.view().substr(begin), stride.count));
}

}  // namespace

bool is_iterable(const Value& value) {
  return value.has_items() || value.is_string() || value.is_dict() || value.is_undefined();
}

size_t length_of(const Value& value) {
  if (value.is_string()) return count_characters(value.view());
  if (value.is_dict()) return value.entries().size();
  if (value.has_items()) return value.items().size();
  if (!value.is_undefined()) value.fail_expecting("something with a length");
  return 0;
}

Values items_of(const Value& value) {
  if (!is_iterable(value)) value.fail_expecting("something to iterate over");
  if (value.has_items()) return value.items();
  if (value.is_string()) return split_characters(value.text());
  Values keys;
  if (value.is_dict()) {
    for (const Map::Entry& entry : value.entries()) keys.push_back(entry.key);
  }
  return keys;
}

Values pairs_of(const Map& entries) {
  Values pairs;
  for (const Map::Entry& entry : entries) {
    pairs.emplace_back(Values{entry.key, entry.value}, Value::Kind::kTuple);
  }
  return pairs;
}

Map map_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("expected at most one positional argument");
  Map entries;
  for (const Value& source : arguments.positional) {
    source.require_defined();
    for (const Value& item : source.is_dict() ? pairs_of(source.entries()) : items_of(source)) {
      const Values pair = items_of(item);
      if (pair.size() != 2) fail("expected a key and a value, found {} items", pair.size());
      entries.set(pair[0], pair[1]);
    }
  }
  for (const Map::Entry& keyword : arguments.keywords) entries.set(keyword.key, keyword.value);
  return entries;
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) {
    return find_first(container.view(), item.view()) != std::string_view::npos;
  }
  if (container.is_dict()) return container.entries().find(item) != nullptr;
  if (container.is_undefined()) return false;
  return std::any_of(container.items().begin(), container.items().end(),
                     [&](const Value& member) { return equal(member, item); });
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_string() && !value.is_list_or_tuple()) value.fail_expecting("a string or a list");
  const Stride stride = resolve(length_of(value), start, stop, step);
  if (value.is_string()) return take(value.text(), stride);
  return {take(value.items(), stride), value.kind()};
}

int64_t clamp_index(int64_t index, size_t length) {
  const auto size = static_cast<int64_t>(length);
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
}

Values sorted_by(const Values& items, const Values& keys, bool descending) {
  // A tree stays in bounds where NaN makes the order inconsistent, which std::sort does not.
  const auto precedes = [descending](const Value& a, const Value& b) {
    return std::is_lt(descending ? compare(b, a) : compare(a, b));
  };
  using Allocator = MeteredAllocator<std::pair<const Value, size_t>>;
  std::multimap<Value, size_t, decltype(precedes), Allocator> positions(precedes);
  for (size_t i = 0; i < keys.size(); ++i) positions.emplace(keys[i], i);
  Values sorted;
  for (const auto& [key, position] : positions) sorted.push_back(items[position]);
  return sorted;
}

}  // namespace ternd::jinja
