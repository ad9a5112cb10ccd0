#include "server/jinja/access.h"

#include "engine/base/digits.h"
#include "server/jinja/builtins.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

Value get_own_item(const Value& value, const Value& key) {
  if (value.is_dict() && is_hashable(key)) {
    if (const Value* member = value.entries().find(key)) return *member;
  } else if (key.is_integer() && (value.is_string() || value.is_list_or_tuple())) {
    const auto length = static_cast<int64_t>(length_of(value));
    const int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      return value.is_string() ? slice(value, index, index + 1, Value::none())
                               : value.items()[index];
    }
  }
  return Value::undefined(key);
}

Value index_or_name(const Value& step) {
  const std::optional<uint32_t> index = read_digits<uint32_t>(step.view());
  return index ? Value::count(*index) : step;
}

}  // namespace

Value get_own_attribute(const Value& value, const Value& name) {
  value.require_defined();
  if (const Builtin method = find_method(value, name.view())) return bind_builtin(method, value);
  return value.object() ? value.object()->attribute(name) : Value::undefined(name);
}

Value get_attribute(const Value& value, const Value& name) {
  const Value attribute = get_own_attribute(value, name);
  return attribute.is_undefined() ? get_own_item(value, name) : attribute;
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  const Value item = get_own_item(value, key);
  return item.is_undefined() && key.is_string() ? get_own_attribute(value, key) : item;
}

Value get_path(const Value& value, const Value& path, const Value* fallback) {
  const Text dot(".");
  Value reached = value;
  for (const Value& step : path.is_string() ? split(path.text(), &dot, -1) : Values{path}) {
    reached = get_item(reached, step.is_string() ? index_or_name(step) : step);
    if (fallback && reached.is_undefined()) reached = *fallback;
  }
  return reached;
}

Value call(const Value& callee, const Arguments& arguments) {
  if (callee.kind() != Value::Kind::kObject) callee.fail_expecting("a function");
  return callee.object()->call(arguments);
}

}  // namespace ternd::jinja
