#include "server/jinja/arguments.h"

#include <algorithm>

#include "engine/base/error.h"

namespace ternd::jinja {

const Value& Parameter::required() const {
  if (!value) fail("the argument '{}' is missing", name);
  return *value;
}

void Arguments::bind_to(std::span<Parameter> parameters) const {
  if (positional.size() > parameters.size()) {
    fail("expected at most {} arguments, found {}", parameters.size(), positional.size());
  }
  for (size_t i = 0; i < positional.size(); ++i) parameters[i].value = &positional[i];
  for (const Map::Entry& keyword : keywords) {
    const std::string_view name = keyword.key.view();
    const auto parameter = std::find_if(parameters.begin(), parameters.end(),
                                        [&](const Parameter& p) { return p.name == name; });
    if (parameter == parameters.end()) fail("there is no argument '{}'", name);
    if (parameter->value) fail("the argument '{}' is given twice", name);
    parameter->value = &keyword.value;
  }
}

}  // namespace ternd::jinja
