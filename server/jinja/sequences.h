#pragma once

#include <cstdint>

#include "server/jinja/arguments.h"
#include "server/jinja/value.h"

// What strings, lists and dicts have in common. An undefined value is an empty sequence.
namespace ternd::jinja {

bool is_iterable(const Value& value);
size_t length_of(const Value& value);

// What a loop would visit: items, characters or keys.
Values items_of(const Value& value);

// A dict's (key, value) tuples.
Values pairs_of(const Map& entries);

// What Python's dict() makes of these arguments.
Map map_from(const Arguments& arguments);

bool contains(const Value& container, const Value& item);

// `value[start:stop:step]`, with None for a part that is left out.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

// A bound of a slice, which counts from the end if it is negative, as a position in [0, length].
int64_t clamp_index(int64_t index, size_t length);

// A stable sort. `keys` has one key for each item.
Values sorted_by(const Values& items, const Values& keys, bool descending);

}  // namespace ternd::jinja
