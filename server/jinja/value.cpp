#include "server/jinja/value.h"

#include <algorithm>

#include "engine/base/error.h"
#include "server/jinja/map.h"

namespace ternd::jinja {
namespace {

struct StringObject final : Object {
  explicit StringObject(Text content) : text(std::move(content)) {}
  std::string_view type_name() const override { return "string"; }
  Text text;
};

struct ListObject : Object {
  explicit ListObject(Values content) : items(std::move(content)) {}
  std::string_view type_name() const override { return "list"; }
  void clear() override { items.clear(); }
  Values items;
};

struct GroupObject final : ListObject {
  using ListObject::ListObject;
  Value attribute(const Value& name) override {
    if (name.view() == "grouper") return items[0];
    return name.view() == "list" ? items[1] : Value::undefined(name);
  }
};

struct DictObject final : Object {
  explicit DictObject(Map content) : entries(std::move(content)) {}
  std::string_view type_name() const override { return "dict"; }
  void clear() override { entries = {}; }
  Map entries;
};

// A long double holds every 64-bit integer exactly.
long double exact(const Value& number) {
  return number.is_integer() ? static_cast<long double>(number.integer()) : number.real();
}

bool equal_entries(const Map& a, const Map& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const Map::Entry& entry) {
           const Value* other = b.find(entry.key);
           return other && equal(entry.value, *other);
         });
}

}  // namespace

Value::Value(Text text)
    : kind_(Kind::kString), object_(make_object<StringObject>(std::move(text))) {}

Value::Value(Values items, Kind kind)
    : kind_(kind), object_(make_object<ListObject>(std::move(items))) {}

Value::Value(Map entries)
    : kind_(Kind::kDict), object_(make_object<DictObject>(std::move(entries))) {}

Value::Value(std::shared_ptr<Object> object) : kind_(Kind::kObject), object_(std::move(object)) {}

Value Value::none() {
  Value value;
  value.kind_ = Kind::kNone;
  return value;
}

Value Value::markup(Text text) {
  Value value = std::move(text);
  value.markup_ = true;
  return value;
}

Value Value::group(Value label, Values members) {
  Value value(make_object<GroupObject>(Values{std::move(label), std::move(members)}));
  value.kind_ = Kind::kTuple;
  return value;
}

Value Value::undefined(const Value& name) {
  Value value;
  if (name.is_string()) value.object_ = name.object_;
  return value;
}

Value Value::wide(double nearest, std::string_view spelling) {
  Value value = nearest;
  value.object_ = make_object<StringObject>(Text(spelling));
  return value;
}

std::string_view Value::wide_spelling() const {
  if (kind_ != Kind::kFloat || !object_) return {};
  return static_cast<StringObject&>(*object_).text.view();
}

bool Value::is_true() const {
  switch (kind_) {
    case Kind::kUndefined:
    case Kind::kNone: return false;
    case Kind::kBool:
    case Kind::kInt: return integer_ != 0;
    case Kind::kFloat: return real_ != 0;
    case Kind::kString: return !text().empty();
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kView: return !items().empty();
    case Kind::kDict: return entries().size() != 0;
    default: return true;
  }
}

std::string_view Value::type_name() const {
  switch (kind_) {
    case Kind::kUndefined: return "undefined value";
    case Kind::kNone: return "none";
    case Kind::kBool: return "boolean";
    case Kind::kInt: return "integer";
    case Kind::kFloat: return "float";
    case Kind::kTuple: return "tuple";
    case Kind::kView: return "dict view";
    case Kind::kGenerator: return "generator";
    default: return object_->type_name();
  }
}

int64_t Value::integer() const {
  if (!is_integer()) fail_expecting("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) fail_expecting("a number");
  return is_integer() ? static_cast<double>(integer_) : real_;
}

const Text& Value::text() const {
  if (!is_string()) fail_expecting("a string");
  return static_cast<StringObject&>(*object_).text;
}

const Values& Value::items() const {
  if (!has_items()) fail_expecting("a list");
  return static_cast<ListObject&>(*object_).items;
}

const Map& Value::entries() const {
  if (!is_dict()) fail_expecting("a dict");
  return static_cast<DictObject&>(*object_).entries;
}

Values& Value::mutable_items() const {
  if (kind_ != Kind::kList) fail_expecting("a list");
  CycleBreaker::watch(object_);
  return static_cast<ListObject&>(*object_).items;
}

Map& Value::mutable_entries() const {
  if (!is_dict()) fail_expecting("a dict");
  CycleBreaker::watch(object_);
  return static_cast<DictObject&>(*object_).entries;
}

Text& Value::unshared_text() {
  if (!is_string() || object_.use_count() > 1) object_ = make_object<StringObject>(text());
  return static_cast<StringObject&>(*object_).text;
}

Values& Value::unshared_items() {
  if (!has_items() || object_.use_count() > 1) object_ = make_object<ListObject>(items());
  return static_cast<ListObject&>(*object_).items;
}

void Value::require_defined() const {
  if (!is_undefined()) return;
  if (!object_) fail("the value is undefined");
  fail("'{}' is undefined", static_cast<StringObject&>(*object_).text.view());
}

void Value::fail_expecting(std::string_view expected) const {
  require_defined();
  fail("expected {}, found {}", expected, type_name());
}

bool equal(const Value& a, const Value& b) {
  const DepthGuard guard;
  if (a.is_number() && b.is_number()) return exact(a) == exact(b);
  if (a.kind() != b.kind()) return false;
  if (a.is_undefined() || a.object() == b.object()) return true;
  if (a.is_string()) {
    if (a.text().size() == b.text().size()) spend_on_scan(a.text().size());
    return a.view() == b.view();
  }
  if (a.has_items()) {
    return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(),
                      equal);
  }
  return a.is_dict() && equal_entries(a.entries(), b.entries());
}

std::partial_ordering compare(const Value& a, const Value& b) {
  const DepthGuard guard;
  if (a.is_number() && b.is_number()) return exact(a) <=> exact(b);
  if (a.is_string() && b.is_string()) {
    spend_on_scan(std::min(a.text().size(), b.text().size()));
    return a.view() <=> b.view();
  }
  if (a.is_list_or_tuple() && a.kind() == b.kind()) {
    const Values& left = a.items();
    const Values& right = b.items();
    const auto [l, r] = std::mismatch(left.begin(), left.end(), right.begin(), right.end(), equal);
    if (l == left.end() || r == right.end()) return left.size() <=> right.size();
    return compare(*l, *r);
  }
  a.require_defined();
  b.require_defined();
  fail("cannot order {} and {}", a.type_name(), b.type_name());
}

}  // namespace ternd::jinja
