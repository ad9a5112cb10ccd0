#pragma once

#include "server/jinja/arguments.h"
#include "server/jinja/value.h"

namespace ternd::jinja {

// `value.name` and `value[key]`. Each falls back on the other, and then gives an undefined value;
// so `schema.items` is a method even where `schema['items']` is a member.
Value get_attribute(const Value& value, const Value& name);
Value get_item(const Value& value, const Value& key);

// `value.name` without the fallback.
Value get_own_attribute(const Value& value, const Value& name);

// Follows a path such as "function.name" or "calls.0". A missing step gives `fallback`, if any.
Value get_path(const Value& value, const Value& path, const Value* fallback = nullptr);

Value call(const Value& callee, const Arguments& arguments);

}  // namespace ternd::jinja
