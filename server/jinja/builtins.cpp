#include "server/jinja/builtins.h"

#include "engine/base/error.h"

namespace ternd::jinja {
namespace {

class BoundBuiltin final : public Object {
 public:
  BoundBuiltin(Builtin function, Value self) : function_(function), self_(std::move(self)) {}

  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return function_(self_, arguments); }

 private:
  Builtin function_;
  Value self_;
};

Builtin find_in(BuiltinTable table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

}  // namespace

Builtin find_filter(std::string_view name) {
  for (const BuiltinTable table : {value_filters(), text_filters(), sequence_filters()}) {
    if (const Builtin filter = find_in(table, name)) return filter;
  }
  return nullptr;
}

Builtin find_test(std::string_view name) { return find_in(predicates(), name); }

Builtin find_method(const Value& self, std::string_view name) {
  switch (self.kind()) {
    case Value::Kind::kString: return find_in(string_methods(), name);
    case Value::Kind::kList: return find_in(list_methods(), name);
    case Value::Kind::kTuple: return find_in(tuple_methods(), name);
    case Value::Kind::kDict: return find_in(dict_methods(), name);
    default: return nullptr;
  }
}

Builtin require_filter(std::string_view name) {
  const Builtin filter = find_filter(name);
  if (!filter) fail("there is no filter '{}'", name);
  return filter;
}

Builtin require_test(std::string_view name) {
  const Builtin test = find_test(name);
  if (!test) fail("there is no test '{}'", name);
  return test;
}

Value bind_builtin(Builtin function, Value self) {
  return Value(make_object<BoundBuiltin>(function, std::move(self)));
}

}  // namespace ternd::jinja
