#pragma once

#include <array>
#include <span>
#include <string_view>

#include "server/jinja/map.h"
#include "server/jinja/value.h"

namespace ternd::jinja {

// One parameter of a built-in function, with what the caller passed for it, if anything.
struct Parameter {
  std::string_view name;
  const Value* value = nullptr;

  const Value& required() const;
  Value value_or(const Value& fallback) const { return value ? *value : fallback; }

  // In these, passing None is as passing nothing.
  bool given() const { return value && !value->is_none(); }
  bool flag() const { return value && value->is_true(); }
  int64_t integer_or(int64_t fallback) const { return given() ? value->integer() : fallback; }
  const Text* text_or_null() const { return given() ? &value->text() : nullptr; }
  Text text_or(std::string_view fallback) const { return given() ? value->text() : Text(fallback); }
};

struct Arguments {
  Values positional;
  Map keywords;

  // Matches the arguments to parameters of these names. Throws an Error if any is left over.
  template <typename... Names>
  std::array<Parameter, sizeof...(Names)> bind(Names... names) const {
    std::array<Parameter, sizeof...(Names)> parameters = {Parameter{names}...};
    bind_to(parameters);
    return parameters;
  }

  // The one argument of a function that takes exactly one.
  const Value& only(std::string_view name) const { return bind(name)[0].required(); }
  void expect_none() const { bind_to({}); }

 private:
  void bind_to(std::span<Parameter> parameters) const;
};

}  // namespace ternd::jinja
