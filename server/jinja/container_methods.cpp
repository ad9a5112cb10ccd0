#include <algorithm>

#include "engine/base/error.h"
#include "server/jinja/builtins.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"

namespace ternd::jinja {
namespace {

Value index_of_item(const Value& self, const Arguments& arguments) {
  const Value& wanted = arguments.only("value");
  for (size_t i = 0; i < self.items().size(); ++i) {
    if (equal(self.items()[i], wanted)) return Value::count(i);
  }
  fail("the value is not in the {}", self.type_name());
}

Value count_items(const Value& self, const Arguments& arguments) {
  const Value& wanted = arguments.only("value");
  return Value::count(std::count_if(self.items().begin(), self.items().end(),
                                    [&](const Value& item) { return equal(item, wanted); }));
}

Value copy(const Value& self) {
  return self.is_dict() ? Value(self.entries()) : Value(self.items());
}

Value clear(const Value& self) {
  self.object()->clear();
  return Value::none();
}

Value append(const Value& self, const Arguments& arguments) {
  self.mutable_items().push_back(arguments.only("object"));
  return Value::none();
}

Value extend(const Value& self, const Arguments& arguments) {
  for (Value& item : items_of(arguments.only("iterable"))) {
    self.mutable_items().push_back(std::move(item));
  }
  return Value::none();
}

Value insert(const Value& self, const Arguments& arguments) {
  const auto [position, item] = arguments.bind("index", "object");
  Values& items = self.mutable_items();
  const int64_t at = clamp_index(position.required().integer(), items.size());
  spend((items.size() - at) / 8);
  items.insert(items.begin() + at, item.required());
  return Value::none();
}

Value take_item(Values& items, int64_t position) {
  if (position < 0) position += std::ssize(items);
  if (position < 0 || position >= std::ssize(items)) fail("the list has no item at that index");
  spend((items.size() - position) / 8);
  Value item = items[position];
  items.erase(items.begin() + position);
  return item;
}

Value pop_item(const Value& self, const Arguments& arguments) {
  return take_item(self.mutable_items(), arguments.bind("index")[0].integer_or(-1));
}

Value remove(const Value& self, const Arguments& arguments) {
  take_item(self.mutable_items(), index_of_item(self, arguments).integer());
  return Value::none();
}

Value reverse_in_place(const Value& self) {
  Values& items = self.mutable_items();
  spend(items.size() / 8);
  std::reverse(items.begin(), items.end());
  return Value::none();
}

Value sort_in_place(const Value& self, const Arguments& arguments) {
  const bool descending = arguments.bind("reverse")[0].flag();
  self.mutable_items() = sorted_by(self.items(), self.items(), descending);
  return Value::none();
}

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind("key", "default");
  const Value* member = self.entries().find(key.required());
  return member ? *member : fallback.value_or(Value::none());
}

template <Value Map::Entry::*part>
Value entry_parts(const Value& self) {
  Values parts;
  for (const Map::Entry& entry : self.entries()) parts.push_back(entry.*part);
  return {std::move(parts), Value::Kind::kView};
}

Value entry_pairs(const Value& self) { return {pairs_of(self.entries()), Value::Kind::kView}; }

Value update(const Value& self, const Arguments& arguments) {
  for (const Map::Entry& entry : map_from(arguments)) {
    self.mutable_entries().set(entry.key, entry.value);
  }
  return Value::none();
}

Value pop_key(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind("key", "default");
  if (!fallback.value && !contains(self, key.required())) {
    fail("the dict has no key '{}'", to_string(key.required()).view());
  }
  Value member = get(self, arguments);
  self.mutable_entries().erase(key.required());
  return member;
}

Value set_default(const Value& self, const Arguments& arguments) {
  Value member = get(self, arguments);
  self.mutable_entries().set(arguments.bind("key", "default")[0].required(), member);
  return member;
}

constexpr NamedBuiltin kTupleMethods[] = {{"count", count_items}, {"index", index_of_item}};

constexpr NamedBuiltin kListMethods[] = {
    {"append", append},           {"clear", no_arguments<clear>},
    {"copy", no_arguments<copy>}, {"count", count_items},
    {"extend", extend},           {"index", index_of_item},
    {"insert", insert},           {"pop", pop_item},
    {"remove", remove},           {"reverse", no_arguments<reverse_in_place>},
    {"sort", sort_in_place},
};

constexpr NamedBuiltin kDictMethods[] = {
    {"clear", no_arguments<clear>},
    {"copy", no_arguments<copy>},
    {"get", get},
    {"items", no_arguments<entry_pairs>},
    {"keys", no_arguments<entry_parts<&Map::Entry::key>>},
    {"pop", pop_key},
    {"setdefault", set_default},
    {"update", update},
    {"values", no_arguments<entry_parts<&Map::Entry::value>>},
};

}  // namespace

BuiltinTable list_methods() { return kListMethods; }
BuiltinTable tuple_methods() { return kTupleMethods; }
BuiltinTable dict_methods() { return kDictMethods; }

}  // namespace ternd::jinja
