#pragma once

#include <memory>

#include "server/jinja/map.h"

namespace ternd::jinja {

// The variables of the template, a macro call, a block or one pass of a loop. An assignment never
// reaches an outer scope.
class Scope final : public Object {
 public:
  Scope(std::shared_ptr<Scope> outer, Map variables)
      : outer_(std::move(outer)), variables_(std::move(variables)) {}

  std::string_view type_name() const override { return "scope"; }
  void clear() override { variables_ = {}; }

  void set(const Value& name, Value value) { variables_.set(name, std::move(value)); }

  Value get(const Value& name) const {
    for (const Scope* scope = this; scope; scope = scope->outer_.get()) {
      if (const Value* value = scope->variables_.find(name)) return *value;
      spend(1);
    }
    return Value::undefined(name);
  }

 private:
  std::shared_ptr<Scope> outer_;
  Map variables_;
};

using ScopePtr = std::shared_ptr<Scope>;

inline ScopePtr make_scope(ScopePtr outer, Map variables = {}) {
  return make_object<Scope>(std::move(outer), std::move(variables));
}

// Call this for a value that refers to its scope. Storing the value in that scope makes a cycle.
inline ScopePtr capture(const ScopePtr& scope) {
  CycleBreaker::watch(scope);
  return scope;
}

}  // namespace ternd::jinja
