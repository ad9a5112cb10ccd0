#pragma once

#include <functional>

#include "server/jinja/arguments.h"

namespace ternd::jinja {

// The `loop` variable, and the iterator behind it.
class Loop final : public Object {
 public:
  using Condition = std::function<bool(const Value& item)>;
  using Recursion = std::function<Value(const Value& items)>;

  // Either function may be empty. `depth` counts recursive calls, from zero.
  Loop(const Value& iterable, Condition condition, Recursion recursion, size_t depth);

  // Moves to the next item, if there is one.
  bool advance();
  Value item() const { return accepted_[passes_ - 1]; }

  std::string_view type_name() const override { return "loop"; }
  Value attribute(const Value& name) override;
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;
  void clear() override;

 private:
  // The condition may depend on what the body has done, so it is tested as late as possible.
  bool has_item(size_t index);
  size_t length();

  static Value cycle(const Value& self, const Arguments& arguments);
  static Value changed(const Value& self, const Arguments& arguments);

  Value source_;
  Condition condition_;
  Recursion recursion_;
  size_t depth_;
  size_t tested_ = 0;  // how many of the source's items have been tested
  Values accepted_;
  size_t passes_ = 0;
  Value last_changed_;
};

}  // namespace ternd::jinja
