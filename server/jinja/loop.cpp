#include "server/jinja/loop.h"

#include "engine/base/error.h"
#include "server/jinja/builtins.h"
#include "server/jinja/sequences.h"

namespace ternd::jinja {

Loop::Loop(const Value& iterable, Condition condition, Recursion recursion, size_t depth)
    : source_(iterable.has_items() ? iterable : items_of(iterable)),
      condition_(std::move(condition)),
      recursion_(std::move(recursion)),
      depth_(depth) {}

bool Loop::has_item(size_t index) {
  while (accepted_.size() <= index && tested_ < source_.items().size()) {
    spend(1);
    Value candidate = source_.items()[tested_++];
    if (!condition_ || condition_(candidate)) accepted_.push_back(std::move(candidate));
  }
  return index < accepted_.size();
}

size_t Loop::length() {
  has_item(SIZE_MAX);
  return accepted_.size();
}

bool Loop::advance() {
  if (!has_item(passes_)) return false;
  ++passes_;
  return true;
}

Value Loop::attribute(const Value& name) {
  const std::string_view key = name.view();
  if (key == "index") return Value::count(passes_);
  if (key == "index0") return Value::count(passes_ - 1);
  if (key == "first") return passes_ == 1;
  if (key == "last") return !has_item(passes_);
  if (key == "length") return Value::count(length());
  if (key == "revindex") return Value::count(length() - passes_ + 1);
  if (key == "revindex0") return Value::count(length() - passes_);
  if (key == "depth") return Value::count(depth_ + 1);
  if (key == "depth0") return Value::count(depth_);
  if (key == "previtem" && passes_ > 1) return accepted_[passes_ - 2];
  if (key == "nextitem" && has_item(passes_)) return accepted_[passes_];
  if (key == "cycle") return bind_builtin(cycle, Value(shared_from_this()));
  if (key == "changed") return bind_builtin(changed, Value(shared_from_this()));
  return Value::undefined(name);
}

void Loop::clear() {
  accepted_.clear();
  last_changed_ = {};
}

Value Loop::call(const Arguments& arguments) {
  if (!recursion_) fail("only a loop marked 'recursive' can be called");
  return recursion_(arguments.only("iterable"));
}

Value Loop::cycle(const Value& self, const Arguments& arguments) {
  const Values& items = arguments.positional;
  if (items.empty()) fail("loop.cycle needs at least one item");
  return items[(self.as<Loop>()->passes_ - 1) % items.size()];
}

Value Loop::changed(const Value& self, const Arguments& arguments) {
  const Value current = arguments.positional;
  return !equal(std::exchange(self.as<Loop>()->last_changed_, current), current);
}

}  // namespace ternd::jinja
