#pragma once

#include <chrono>
#include <span>
#include <string_view>

#include "server/jinja/arguments.h"
#include "server/jinja/value.h"

namespace ternd::jinja {

// A filter, test or method. `self` is what it is applied to.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

// Makes a Builtin of a function that takes only `self`.
template <auto function>
Value no_arguments(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return function(self);
}

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};
using BuiltinTable = std::span<const NamedBuiltin>;

// These give null for an unknown name.
Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_method(const Value& self, std::string_view name);

// These throw an Error instead.
Builtin require_filter(std::string_view name);
Builtin require_test(std::string_view name);

// A value that can be called.
Value bind_builtin(Builtin function, Value self);

// `range`, `namespace`, `strftime_now` and the other functions that every template sees.
Map make_globals(std::chrono::system_clock::time_point now);

// Each table is in the file of its name.
BuiltinTable text_filters();
BuiltinTable sequence_filters();
BuiltinTable value_filters();
BuiltinTable predicates();
BuiltinTable string_methods();

// These three are in container_methods.cpp.
BuiltinTable list_methods();
BuiltinTable tuple_methods();
BuiltinTable dict_methods();

}  // namespace ternd::jinja
