#include <algorithm>

#include "engine/base/error.h"
#include "server/jinja/access.h"
#include "server/jinja/builtins.h"
#include "server/jinja/operators.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

Value generator(Values items) { return {std::move(items), Value::Kind::kGenerator}; }

Value attribute_or_self(const Value& item, const Parameter& attribute) {
  return attribute.given() ? get_path(item, *attribute.value) : item;
}

Value sort_key(const Value& value, const Parameter& case_sensitive) {
  return value.is_string() && !case_sensitive.flag() ? lower(value.text()) : value;
}

// What a filter such as `map` passes on, after its own first `count` arguments.
Arguments forwarded(const Arguments& arguments, size_t count) {
  return {Values(arguments.positional.begin() + count, arguments.positional.end()),
          arguments.keywords};
}

Value length(const Value& self) { return Value::count(length_of(self)); }

template <int64_t index>
Value end_item(const Value& self) {
  return get_item(self.is_list_or_tuple() || self.is_string() ? self : items_of(self), index);
}

Value reverse(const Value& self) {
  Values items = items_of(self);
  std::reverse(items.begin(), items.end());
  if (self.is_string()) return join(items, {});
  return self.kind() == Value::Kind::kGenerator ? Value(std::move(items))
                                                : generator(std::move(items));
}

Value pairs(const Value& self) {
  return generator(self.is_undefined() ? Values() : pairs_of(self.entries()));
}

Value join_filter(const Value& self, const Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind("d", "attribute");
  Values parts = items_of(self);
  for (Value& part : parts) part = to_string(attribute_or_self(part, attribute));
  return join(parts, to_string(separator.value_or({})).text());
}

Value sum(const Value& self, const Arguments& arguments) {
  const auto [attribute, start] = arguments.bind("attribute", "start");
  Value total = start.value_or(int64_t{0});
  for (const Value& item : items_of(self)) {
    total = apply(Operator::kAdd, std::move(total), attribute_or_self(item, attribute));
  }
  return total;
}

Value map(const Value& self, const Arguments& arguments) {
  Values items = self.is_true() ? items_of(self) : Values();
  if (arguments.positional.empty()) {
    const auto [attribute, fallback] = arguments.bind("attribute", "default");
    for (Value& item : items) {
      item = get_path(item, attribute.required(), fallback.given() ? fallback.value : nullptr);
    }
    return generator(std::move(items));
  }
  const Arguments rest = forwarded(arguments, 1);
  for (Value& item : items) {
    const DepthGuard guard;  // the filter may be `map` again
    item = require_filter(arguments.positional[0].view())(item, rest);
  }
  return generator(std::move(items));
}

enum class Subject { kItem, kAttribute };

template <Subject subject, bool keep_if>
Value select(const Value& self, const Arguments& arguments) {
  if (!self.is_true()) return generator({});
  const Values& given = arguments.positional;
  const size_t test_position = subject == Subject::kAttribute ? 1 : 0;
  if (given.size() < test_position) fail("the name of the attribute is missing");
  const bool has_test = given.size() > test_position;
  const Builtin test = has_test ? require_test(given[test_position].view()) : nullptr;
  const Arguments rest = forwarded(arguments, test_position + has_test);
  Values kept;
  for (const Value& item : items_of(self)) {
    const Value tested = subject == Subject::kAttribute ? get_path(item, given[0]) : item;
    if ((test ? test(tested, rest) : tested).is_true() == keep_if) kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value sort(const Value& self, const Arguments& arguments) {
  const auto [descending, case_sensitive, attribute] =
      arguments.bind("reverse", "case_sensitive", "attribute");
  const Text comma(",");
  Values paths{attribute.value_or(Value::none())};
  if (paths[0].is_string()) paths = split(attribute.value->text(), &comma, -1);
  const Values items = items_of(self);
  Values keys;
  for (const Value& item : items) {
    Values key;
    for (const Value& path : paths) {
      key.push_back(sort_key(path.is_none() ? item : get_path(item, path), case_sensitive));
    }
    keys.push_back(std::move(key));
  }
  return sorted_by(items, keys, descending.flag());
}

Value sort_dict(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, by, descending] = arguments.bind("case_sensitive", "by", "reverse");
  const Text part = by.text_or("key");
  if (part.view() != "key" && part.view() != "value") fail("dictsort sorts by 'key' or 'value'");
  Values keys;
  for (const Map::Entry& entry : self.entries()) {
    keys.push_back(sort_key(part.view() == "key" ? entry.key : entry.value, case_sensitive));
  }
  return sorted_by(pairs_of(self.entries()), keys, descending.flag());
}

Value unique(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
  Map seen;
  Values kept;
  for (const Value& item : items_of(self)) {
    seen.set(sort_key(attribute_or_self(item, attribute), case_sensitive), true);
    if (seen.size() > kept.size()) kept.push_back(item);
  }
  return generator(std::move(kept));
}

template <Operator beats>
Value extreme(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind("case_sensitive", "attribute");
  const Values items = items_of(self);
  Value best;
  Value best_key;
  for (const Value& item : items) {
    Value key = sort_key(attribute_or_self(item, attribute), case_sensitive);
    if (&item == items.data() || apply(beats, key, best_key).is_true()) {
      best = item;
      best_key = std::move(key);
    }
  }
  return best;
}

Value group_by(const Value& self, const Arguments& arguments) {
  const auto parameters = arguments.bind("attribute", "default", "case_sensitive");
  const auto label_of = [&](const Value& item) {
    return get_path(item, parameters[0].required(),
                    parameters[1].given() ? parameters[1].value : nullptr);
  };
  const auto key_of = [&](const Value& item) { return sort_key(label_of(item), parameters[2]); };
  Values items = items_of(self);
  Values keys;
  for (const Value& item : items) keys.push_back(key_of(item));
  items = sorted_by(items, keys, false);
  Values groups;
  for (auto first = items.begin(); first != items.end();) {
    const Value key = key_of(*first);
    const auto end = std::find_if(first + 1, items.end(),
                                  [&](const Value& item) { return !equal(key_of(item), key); });
    groups.push_back(Value::group(label_of(*first), Values(first, end)));
    first = end;
  }
  return groups;
}

size_t positive(const Parameter& count) {
  if (count.required().integer() <= 0) fail("'{}' must be positive", count.name);
  return count.required().integer();
}

Value batch(const Value& self, const Arguments& arguments) {
  const auto [count, fill] = arguments.bind("linecount", "fill_with");
  const size_t size = positive(count);
  const Values items = items_of(self);
  Values batches;
  for (size_t begin = 0; begin < items.size(); begin += size) {
    Values row(items.begin() + begin, items.begin() + std::min(begin + size, items.size()));
    while (fill.given() && row.size() < size) row.push_back(*fill.value);
    batches.push_back(std::move(row));
  }
  return generator(std::move(batches));
}

Value columns(const Value& self, const Arguments& arguments) {
  const auto [slices, fill] = arguments.bind("slices", "fill_with");
  const size_t count = positive(slices);
  const Values items = items_of(self);
  Values result;
  auto first = items.begin();
  for (size_t i = 0; i < count; ++i) {
    const bool is_long = i < items.size() % count;
    const auto end = first + items.size() / count + is_long;
    Values column(first, end);
    if (fill.given() && !is_long) column.push_back(*fill.value);
    result.push_back(std::move(column));
    first = end;
  }
  return generator(std::move(result));
}

constexpr NamedBuiltin kSequenceFilters[] = {
    {"batch", batch},
    {"count", no_arguments<length>},
    {"dictsort", sort_dict},
    {"first", no_arguments<end_item<0>>},
    {"groupby", group_by},
    {"items", no_arguments<pairs>},
    {"join", join_filter},
    {"last", no_arguments<end_item<-1>>},
    {"length", no_arguments<length>},
    {"list", no_arguments<items_of>},
    {"map", map},
    {"max", extreme<Operator::kGreater>},
    {"min", extreme<Operator::kLess>},
    {"reject", select<Subject::kItem, false>},
    {"rejectattr", select<Subject::kAttribute, false>},
    {"reverse", no_arguments<reverse>},
    {"select", select<Subject::kItem, true>},
    {"selectattr", select<Subject::kAttribute, true>},
    {"slice", columns},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

BuiltinTable sequence_filters() { return kSequenceFilters; }

}  // namespace ternd::jinja
