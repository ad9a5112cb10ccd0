#pragma once

#include "server/jinja/map.h"

namespace ternd::jinja {

// What `namespace()` makes: the one object whose attributes `set` can assign.
class Namespace final : public Object {
 public:
  explicit Namespace(Map attributes) : attributes_(std::move(attributes)) {}

  std::string_view type_name() const override { return "namespace"; }
  void clear() override { attributes_ = {}; }

  Value attribute(const Value& name) override {
    const Value* value = attributes_.find(name);
    return value ? *value : Value::undefined(name);
  }

  static void assign(const Value& target, const Value& name, Value value) {
    auto* self = target.as<Namespace>();
    if (!self) target.fail_expecting("a namespace");
    CycleBreaker::watch(target.object());
    self->attributes_.set(name, std::move(value));
  }

 private:
  Map attributes_;
};

}  // namespace ternd::jinja
